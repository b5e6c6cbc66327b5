//! The package's abort codes, with their names in the Move source and what they mean to a person.

use crate::package::codes;

codes! {
    "signet":
    Endpoint(EndpointCode) = "endpoint" {
        BadHost = 0: "a host's address has neither 4 nor 16 bytes",
    }
    Witness(WitnessCode) = "witness" {
        WrongVersion = 0: "the witness belongs to another version of the package; check chain.signet.package",
        BadSchedule = 1: "interval, delay and length must be above zero, and neither delay nor chain over ten years",
        NotOwner = 2: "only the account that registered a witness adds its chains",
        BadKeyLength = 3: "an anchor or key is not 32 bytes long",
        ChainOrder = 4: "this chain or a later one is registered already",
        ChainTooLate = 5: "the chain ends after the last time that a stamp can carry",
        NoChain = 6: "the chain is not registered",
        BadIndex = 7: "the key is disclosed already, more than 256 after the last one, or past the chain's end",
        TooEarly = 8: "the key's release time has not come",
        WrongKey = 9: "the key is not of the registered chain",
    }
    Topic(TopicCode) = "topic" {
        DataTooLong = 0: "an event's data is longer than 480 bytes",
    }
    Proof(ProofCode) = "proof" {
        BadHash = 0: "a root or sibling is not 32 bytes long",
        TooDeep = 1: "a proof has more than 32 siblings",
    }
    Profile(ProfileCode) = "profile" {
        WrongVersion = 0: "the profile belongs to another version of the package; check chain.signet.package",
        BadTerms = 1: "each duration must be from 1 ms to ten years, and the window longer than the SLA",
        NotOwner = 2: "only the notifier changes its profile",
        TooManyWitnesses = 3: "the profile has 32 witnesses already",
        UnknownWitness = 4: "a witness is not in the notifier's profile",
    }
    Subscription(SubscriptionCode) = "subscription" {
        WrongVersion = 0: "the subscription belongs to another version of the package; check chain.signet.package",
        BadTopics = 1: "a subscription takes 1 to 16 topics",
        BadWitnesses = 2: "a subscription takes 1 to 4 different witnesses",
        InsufficientPayment = 3: "the payment is less than the fee, deposit or bond",
        NotRecipient = 4: "only the subscription's recipient can do this",
        NotNotifier = 5: "only the subscription's notifier can do this",
        NotPending = 6: "the subscription has been accepted or retracted",
        NotActive = 7: "the subscription has not been accepted, or has ended",
        WrongProfile = 8: "the subscription was made from another profile",
        ChainsTooShort = 9: "by the profile's copy, a witness's key chains do not span the term and the SLA after it",
        TooManyAddresses = 10: "the subscription has had 16 addresses",
        NotProposed = 11: "this is not the address that the recipient last proposed",
        NotSubscribed = 12: "the event's topic is not among the subscription's",
        OutOfTerm = 13: "the event was before or after the subscription's term",
        SlaRunning = 14: "the notifier still has time to send",
        WindowClosed = 15: "the time to challenge this event is over",
        AlreadyChallenged = 16: "the event has been challenged before",
        NoChallenge = 17: "the event has no open challenge",
        DeadlinePassed = 18: "the time to dispute is over",
        WrongWitness = 19: "the witness is not one of the subscription's",
        StampTooEarly = 20: "the stamp is older than the event",
        StampTooLate = 21: "the stamp was made after the SLA",
        KeyUndisclosed = 22: "the witness has not disclosed the stamp's key",
        RootTooLate = 23: "when the root was committed, the stamp's key may have been public",
        BadProof = 24: "the root holds no stamp on this notification, between these addresses, at this time",
        DeadlineRunning = 25: "the notifier can still dispute",
        WindowOpen = 26: "events of the term can still be challenged",
        ChallengesOpen = 27: "a challenge is still open",
    }
}
