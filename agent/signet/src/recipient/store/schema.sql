-- Times are Unix ms. `since` is by the chain's clock.
CREATE TABLE subscriptions (id BLOB PRIMARY KEY, source TEXT NOT NULL, since INTEGER NOT NULL, ended INTEGER NOT NULL) STRICT;

-- The number of each topic's next event to read.
CREATE TABLE cursors (subscription BLOB, topic BLOB, next INTEGER NOT NULL, PRIMARY KEY (subscription, topic)) STRICT;

-- Each event of a subscription's term.
CREATE TABLE cases (
    subscription BLOB NOT NULL, event BLOB NOT NULL, topic BLOB NOT NULL, published INTEGER NOT NULL,
    data BLOB NOT NULL, source TEXT NOT NULL,
    notification TEXT NOT NULL DEFAULT 'awaited' CHECK (notification IN ('awaited', 'missing', 'received')),
    challenge TEXT CHECK (challenge IN ('due', 'open', 'defeated')),
    PRIMARY KEY (event, subscription)) STRICT;
CREATE INDEX awaited ON cases (subscription, published) WHERE notification = 'awaited';
CREATE INDEX contested ON cases (subscription, challenge, published) WHERE challenge IS NOT NULL;

-- Recent notifications, true or not.
CREATE TABLE arrivals (
    event BLOB NOT NULL, source TEXT NOT NULL, data BLOB NOT NULL, at INTEGER NOT NULL,
    UNIQUE (event, source, data)) STRICT;

-- When an address was listened on without a break.
CREATE TABLE spans (address TEXT NOT NULL, since INTEGER NOT NULL, until INTEGER NOT NULL) STRICT;

-- Lines that the application has yet to take. Anybody can cause one that is `noise`, so those go last.
CREATE TABLE outbox (number INTEGER PRIMARY KEY, noise INTEGER NOT NULL, line TEXT NOT NULL) STRICT;
CREATE INDEX outbox_order ON outbox (noise, number);

CREATE TABLE counts (name TEXT PRIMARY KEY, count INTEGER NOT NULL) STRICT;
