CREATE TABLE genesis (
    timestamp_ms INTEGER NOT NULL,
    admin BLOB NOT NULL
) STRICT;

-- Live objects only. `place` is the object's position in its owner's listing, if it has an owner.
CREATE TABLE objects (
    id BLOB PRIMARY KEY,
    place BLOB UNIQUE,
    object BLOB NOT NULL
) STRICT;

CREATE TABLE transactions (
    checkpoint INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    executed BLOB NOT NULL
) STRICT;

CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    digest BLOB NOT NULL,
    event BLOB NOT NULL
) STRICT;
