//! Accounts, and the file in which the `sui` program keeps their keys: a JSON list of strings.

use std::fmt;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use fulmar_keys::file::{self, FileError, Problem};
use sui_crypto::SuiSigner;
use sui_crypto::ed25519::Ed25519PrivateKey;
use sui_crypto::simple::SimpleKeypair;
use sui_sdk_types::{Address, SignatureScheme, Transaction, UserSignature};
use zeroize::Zeroizing;

use crate::Error;

const MAX_FILE_BYTES: u64 = 1 << 20;
const BECH32_PREFIX: &str = "suiprivkey";

/// A key, and the address that it controls.
#[derive(Clone)]
pub struct Account {
    key: SimpleKeypair,
    address: Address,
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Account({})", self.address)
    }
}

impl From<SimpleKeypair> for Account {
    fn from(key: SimpleKeypair) -> Self {
        Self { address: key.verifying_key().derive_address(), key }
    }
}

impl Account {
    /// A new Ed25519 account.
    pub fn generate() -> std::io::Result<Self> {
        let mut seed = Zeroizing::new([0; 32]);
        getrandom::fill(&mut *seed).map_err(std::io::Error::other)?;
        Ok(Self::from_seed(*seed))
    }

    /// The Ed25519 account with this private key.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        SimpleKeypair::from(Ed25519PrivateKey::new(seed)).into()
    }

    /// Reads a scheme's flag and a private key, in Base64 or in Bech32.
    fn decode(text: &str) -> Option<Self> {
        let bytes = Zeroizing::new(match bech32::decode(text) {
            Ok((prefix, bytes)) if prefix.to_lowercase() == BECH32_PREFIX => bytes,
            _ => BASE64_STANDARD.decode(text).ok()?,
        });
        // The SDK panics on a P-256 key that is out of range.
        let (&flag, key) = bytes.split_first()?;
        if flag == SignatureScheme::Secp256r1.to_u8() {
            p256::SecretKey::from_slice(key).ok()?;
        }
        SimpleKeypair::from_base64(&Zeroizing::new(BASE64_STANDARD.encode(&*bytes))).ok().map(Self::from)
    }

    /// Whether any word of `content` reads as a private key, as in a keystore that is whole or damaged.
    pub fn has_key_in(content: &[u8]) -> bool {
        let parts_words = |c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c);
        let has_key = |text: &str| text.split(parts_words).any(|word| Self::decode(word).is_some());
        // JSON may escape any character of a string.
        let unescape =
            |inner| serde_json::from_str(&Zeroizing::new(format!("\"{inner}\""))).map(Zeroizing::<String>::new);
        let text = Zeroizing::new(String::from_utf8_lossy(content).into_owned());
        has_key(&text) || text.split('"').flat_map(unescape).any(|string| has_key(&string))
    }

    /// The account's address.
    pub fn address(&self) -> Address {
        self.address
    }

    /// The name of its signature scheme.
    pub fn scheme(&self) -> &'static str {
        self.key.scheme().name()
    }

    /// Signs a transaction. [`crate::Wallet`] is the safe way to send one.
    pub fn sign(&self, transaction: &Transaction) -> UserSignature {
        self.key.sign_transaction(transaction).expect("a valid key signs any digest")
    }
}

/// The keys of a keystore file.
pub struct Keystore {
    path: PathBuf,
    /// As they were written, so that adding a key changes no other.
    entries: Zeroizing<Vec<String>>,
    accounts: Vec<Account>,
}

impl fmt::Debug for Keystore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.accounts).finish()
    }
}

impl Keystore {
    /// Reads a keystore. A file that is missing or blank has no keys.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let text = Zeroizing::new(match file::read_text(path, MAX_FILE_BYTES) {
            Err(error) if error.is_not_found() => String::new(),
            other => other?,
        });
        let invalid =
            |cause| FileError { path: path.into(), problem: Problem::Invalid { name: "Sui keystore", cause } };
        let entries: Zeroizing<Vec<String>> = Zeroizing::new(match text.trim() {
            "" => Vec::new(),
            // What `sui keytool export` shows, saved alone.
            key if Account::decode(key).is_some() => vec![key.to_owned()],
            // The parser's own message can quote a key.
            _ => serde_json::from_str(&text).map_err(|error| {
                invalid(format!("expected a JSON list of keys (line {}, column {})", error.line(), error.column()))
            })?,
        });
        let mut accounts = Vec::<Account>::new();
        for (number, entry) in (1..).zip(entries.iter()) {
            let account = Account::decode(entry.trim()).ok_or_else(|| {
                invalid(format!(
                    "entry {number} is not an Ed25519, secp256k1 or secp256r1 key, in Base64 or as {BECH32_PREFIX}1..."
                ))
            })?;
            if accounts.iter().all(|known| known.address != account.address) {
                accounts.push(account);
            }
        }
        Ok(Self { path: path.into(), entries, accounts })
    }

    /// Its accounts, in the file's order.
    pub fn accounts(&self) -> &[Account] {
        &self.accounts
    }

    /// The account with this address, or else the only one. Money is never spent from a guess.
    pub fn account(&self, address: Option<Address>) -> Result<Account, Error> {
        let known = || self.accounts.iter().map(|it| it.address.to_string()).collect::<Vec<_>>().join(", ");
        let problem = match (address, self.accounts.as_slice()) {
            (_, []) => "there is no key here; make one with `fulmar account new`".into(),
            (None, [only]) => return Ok(only.clone()),
            (None, _) => format!("it has several keys; choose with --address or chain.address among {}", known()),
            (Some(address), all) => match all.iter().find(|it| it.address == address) {
                Some(account) => return Ok(account.clone()),
                None => format!("it has no key for {address}, only for {}", known()),
            },
        };
        Err(Error::Config(format!("{}: {problem}", self.path.display())))
    }

    /// Adds a key, creating the file if need be. A file that cannot be read whole is left alone.
    pub fn add(path: &Path, account: &Account) -> Result<(), Error> {
        // Replacing a link would leave the file behind it without the new key.
        let path = &path.canonicalize().unwrap_or_else(|_| path.into());
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // The folder is locked and not the file, which is about to be replaced.
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let handle = File::open(folder)?;
            handle.lock().map(|()| handle)
        };
        let _lock = lock().map_err(|error| FileError { path: path.clone(), problem: Problem::Write(error) })?;

        let mut keystore = Self::load(path)?;
        if keystore.accounts.iter().any(|known| known.address == account.address) {
            return Ok(());
        }
        keystore.entries.push(account.key.to_base64());
        let json = Zeroizing::new(serde_json::to_vec_pretty(&*keystore.entries).expect("strings are JSON"));
        if json.len() as u64 > MAX_FILE_BYTES {
            return Err(FileError { path: path.clone(), problem: Problem::TooLarge(MAX_FILE_BYTES) }.into());
        }
        Ok(file::write_private(path, &json)?)
    }
}
