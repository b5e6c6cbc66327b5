//! A bound on what a TOML text takes to parse. Two bytes can open a table, and each table takes over a kilobyte.

use toml_parser::Source;
use toml_parser::lexer::TokenKind::{Dot, LeftCurlyBracket, LeftSquareBracket};

const LIMIT: usize = 65_536;

/// A text has too many of the signs that open a table or an array.
#[derive(Debug, thiserror::Error)]
#[error("it has too many tables and arrays: the limit is {LIMIT} of `[`, `{{` and `.` outside strings and comments")]
pub struct TooManyTables;

/// Checks a TOML text before it is parsed.
pub fn check_tables(text: &str) -> Result<(), TooManyTables> {
    let tokens = Source::new(text).lex();
    let mut openers = tokens.filter(|token| matches!(token.kind(), Dot | LeftCurlyBracket | LeftSquareBracket));
    openers.nth(LIMIT).map_or(Ok(()), |_| Err(TooManyTables))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_signs_outside_strings_and_comments_count() {
        let full = "a.b = [{ c = '[{.', d = \"[{.\" }] # [{.\n[e]\n".repeat(LIMIT / 4);
        assert!(check_tables(&full).is_ok());
        for more in ["[f]", "f.g = 1", "f = {}"] {
            assert!(check_tables(&(full.clone() + more)).is_err(), "{more}");
        }
    }
}
