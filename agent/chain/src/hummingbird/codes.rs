//! The package's abort codes, with their names in the Move source and what they mean to a person.

use crate::package::codes;

codes! {
    "hummingbird":
    Der(DerCode) = "der" {
        Truncated = 1: "a certificate is cut short",
        UnexpectedTag = 2: "a value in a certificate is not of the type that belongs in its place",
        BadLength = 3: "a length in a certificate is indefinite, not in its shortest form, or over 65,535",
        TrailingBytes = 4: "stray bytes follow a value in a certificate",
        BadValue = 5: "a boolean, integer or bit string in a certificate is malformed",
        BadTime = 6: "a time in a certificate is not a date and time of day in UTC",
    }
    X509(X509Code) = "x509" {
        TooLarge = 1: "a certificate is too large",
        OnlyP256WithSha256 = 2: "Sui can verify only P-256 with SHA-256, and a certificate uses another curve or hash",
        BadIsdAs = 3: "a certificate's subject does not have exactly one ISD-AS, in canonical form and no wildcard",
        BadExtension = 4: "a certificate's extension is repeated, or is critical and not understood",
        NotAsCertificate = 5: "the first certificate is not a SCION AS certificate",
        NotCaCertificate = 6: "the second certificate is not a SCION CA certificate",
        NotRootCertificate = 7: "a certificate is not a SCION root certificate",
        WrongIssuer = 8: "the AS certificate names another issuer than the CA",
        BadSignature = 9: "a certificate was not signed by its issuer, or has been changed",
        DifferentIsd = 10: "the AS and its CA belong to different ISDs",
        NotYetValid = 11: "a certificate is not valid yet",
        Expired = 12: "a certificate has expired",
        OutlivesCa = 13: "the AS certificate is valid at a time when the CA's is not",
        UnknownRoot = 14: "none of the ISD's registered roots issued the CA certificate",
        BadVersion = 15: "a certificate is not of X.509 version 3",
    }
    Registry(RegistryCode) = "registry" {
        WrongVersion = 0: "the registry belongs to another version of the package; check the ids in [chain.hummingbird]",
        Superseded = 1: "the AS has registered again since this account got its capability",
        CertificateExpired = 2: "the AS's certificate has expired; renew the registration",
        NoRoots = 3: "the ISD has no roots in the registry; its administrator sets them with `fulmar roots set`",
        TooManyRoots = 4: "there are more roots than an ISD may have",
        WrongIsd = 5: "a root belongs to another ISD",
        BadProof = 6: "the proof is not by the certificate's key, is for another account or registry, or has been used",
        OlderCertificate = 7: "the AS has already shown a certificate that begins later",
        DifferentAs = 8: "the certificate is not that of the capability's AS",
    }
    Asset(AssetCode) = "asset" {
        BadRules = 1: "the rules need 1 <= granularity <= longest duration <= 65535 s, a minimum bandwidth, \
            an answer time of 2 to 3600 s and a known encoding",
        Empty = 2: "the asset would end no later than it starts",
        Granularity = 3: "a start or end is not a multiple of the asset's granularity",
        BelowMinimum = 4: "the bandwidth, or what would be left of it, is below the asset's minimum",
        Overflow = 5: "an asset ends before the year 2106 and holds at most 2^40 kbit/s",
        Expired = 6: "the asset would already have ended",
        OutOfRange = 7: "the cut does not lie inside the asset",
        DifferentAs = 8: "the assets are of different ASes",
        DifferentLink = 9: "the assets differ in interface or direction",
        DifferentRules = 10: "the assets were issued under different rules",
        NotAdjacent = 11: "neither asset starts where the other ends",
        DifferentBandwidth = 12: "assets must have the same bandwidth to be joined in time",
        DifferentTime = 13: "assets must have the same start and end for their bandwidths to be added",
    }
    Redemption(RedemptionCode) = "redemption" {
        WrongVersion = 0: "the desk belongs to another version of the package; check the ids in [chain.hummingbird]",
        DifferentAs = 1: "the ingress and egress assets are of different ASes",
        WrongDirection = 2: "a reservation takes one ingress asset and one egress asset, in that order",
        SameInterface = 3: "the ingress and egress assets are of the same interface",
        MismatchedPair = 4: "the ingress and egress assets differ in bandwidth, time or encoding",
        Duration = 5: "the reservation would be longer than the AS allows; split the assets in time",
        Bandwidth = 6: "a packet header cannot express this bandwidth in the AS's encoding",
        Expired = 7: "the assets have ended",
        BadKey = 8: "the public key is not 32 bytes long",
        NoRequest = 9: "no such request waits for this AS; it may have been answered or withdrawn",
        BadDelivery = 10: "a sealed reservation is 1 to 256 bytes long",
        NotRequester = 11: "only the account that made a request can withdraw it",
        TooEarly = 12: "the request can be withdrawn only after its deadline, and swept only once it has ended",
    }
    Market(MarketCode) = "market" {
        WrongVersion = 0: "the market belongs to another version of the package; check the ids in [chain.hummingbird]",
        AlreadySeller = 1: "the account is already registered as a seller",
        NotSeller = 2: "the account is not registered as a seller",
        NoListing = 3: "there is no such listing; it may have been sold or cancelled",
        NotYours = 4: "the listing is another seller's",
        Expired = 5: "the time in question has ended",
        OutOfRange = 6: "the listing does not hold the slice; part of it may just have been sold",
        Overflow = 7: "the slice would cost more than a coin can hold",
        InsufficientPayment = 8: "the slice costs more than the payment; its price may have risen",
        NotExpired = 9: "the listing has not ended, so only its seller can remove it",
    }
}
