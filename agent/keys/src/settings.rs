//! TOML that a person wrote, read in bounded memory and with errors that are safe to print.

use serde::de::DeserializeOwned;
use toml_parser::Source;
use toml_parser::lexer::TokenKind::{Dot, LeftCurlyBracket, LeftSquareBracket};

/// Two bytes can open a table, and each table takes over a kilobyte.
const MAX_TABLES: usize = 65_536;
/// Longer than any key at the top level of our files, and shorter than a private key.
const MAX_TOP_NAME: usize = 32;

/// What is wrong with a TOML text. It never quotes a line, which would print a key file that was given by mistake.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum TomlError {
    #[error(
        "it has too many tables and arrays: the limit is {MAX_TABLES} of `[`, `{{` and `.` outside strings and comments"
    )]
    TooManyTables,
    #[error("line {line}: this is not TOML: {message}")]
    Syntax { line: usize, message: String },
    #[error("line {line}: {key}: {message}")]
    Value { line: usize, key: String, message: String },
}

/// Reads a TOML text.
pub fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, TomlError> {
    let tokens = Source::new(text).lex();
    let mut openers = tokens.filter(|token| matches!(token.kind(), Dot | LeftCurlyBracket | LeftSquareBracket));
    if openers.nth(MAX_TABLES).is_some() {
        return Err(TomlError::TooManyTables);
    }
    let line = |error: &toml::de::Error| error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
    let document = toml::Deserializer::parse(text)
        .map_err(|error| TomlError::Syntax { line: line(&error), message: error.message().into() })?;
    serde_path_to_error::deserialize(document).map_err(|error| {
        let (key, message) = match error.path().iter().next() {
            None => ("top level".into(), error.inner().message()),
            // A keystore on one line is a table's header, with the private key for its name.
            Some(first) if first.to_string().len() > MAX_TOP_NAME => ("top level".into(), "no key has so long a name"),
            Some(_) => (error.path().to_string(), error.inner().message()),
        };
        TomlError::Value { line: line(error.inner()), key, message: message.into() }
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn refusal(text: &str) -> String {
        from_toml::<BTreeMap<String, BTreeMap<String, u8>>>(text).unwrap_err().to_string()
    }

    #[test]
    fn only_signs_outside_strings_and_comments_count() {
        let full = "a.b = [{ c = '[{.', d = \"[{.\" }] # [{.\n[e]\n".repeat(MAX_TABLES / 4);
        assert!(refusal(&full).contains("duplicate key"));
        for more in ["[f]", "f.g = 1", "f = {}"] {
            assert!(refusal(&(full.clone() + more)).contains("too many tables"), "{more}");
        }
    }

    #[test]
    fn a_refusal_names_the_line_and_the_key_and_quotes_no_line() {
        assert!(refusal("[a]\nb = 1\nc = 256 # c2VjcmV0").starts_with("line 3: a.c: "));
        assert!(refusal("# é\nc2VjcmV0==").starts_with("line 2: this is not TOML: "));
        for text in ["a.b = 256 # c2VjcmV0", "c2VjcmV0=="] {
            assert!(!refusal(text).contains("c2VjcmV0"));
            assert!(toml::from_str::<BTreeMap<String, u8>>(text).unwrap_err().to_string().contains("c2VjcmV0"));
        }
    }

    #[test]
    fn a_keystore_on_one_line_is_not_quoted() {
        #[derive(Debug, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            #[serde(rename = "serial")]
            _serial: u8,
        }
        let refusal = |text: &str| from_toml::<File>(text).unwrap_err().to_string();
        let secret = "c2VjcmV0".repeat(5);
        let keystore = format!("[\"{secret}\"]");
        assert_eq!(refusal(&keystore), "line 1: top level: no key has so long a name");
        assert!(toml::from_str::<File>(&keystore).unwrap_err().message().contains(&secret));
        assert!(refusal("cereal = 1").contains("unknown field `cereal`"));
        assert_eq!(refusal(""), "line 1: top level: missing field `serial`");
    }
}
