//! The part of YAML that profiles use: block and flow collections, and scalars of one line.
//!
//! A general parser is twenty times slower, and refuses names that are not UTF-8.

use std::borrow::Cow;

use crate::bolt::text::{self, SyntaxError, unexpected};

/// Collections nest five deep in a profile.
const MAX_DEPTH: usize = 32;

pub(super) type Parsed<T = ()> = Result<T, String>;

/// Reads the value at its position as whatever the caller asks for.
pub(super) struct Parser<'a> {
    text: &'a [u8],
    /// Always at a token, or at the end.
    at: usize,
    line_start: usize,
    /// The end of the token before.
    previous: usize,
    /// How many brackets are open.
    flow_depth: usize,
    depth: usize,
    /// The column of the key whose value comes next; what lies left of that ends the value.
    key_column: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let mut parser = Self {
            text,
            at: 0,
            line_start: 0,
            previous: 0,
            flow_depth: 0,
            depth: 0,
            key_column: 0,
        };
        parser.advance(0);
        parser
    }

    /// Places `cause` at the last token that was read.
    pub fn error(&self, cause: String) -> SyntaxError {
        let ends = memchr::memchr_iter(text::line_end(self.text), &self.text[..self.previous]);
        SyntaxError {
            line: 1 + ends.count(),
            cause,
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.at == self.text.len()
    }

    /// Steps over `marker`, if that is next.
    pub fn take_marker(&mut self, marker: &[u8; 3]) -> bool {
        let is_next = self.at == self.line_start && self.rest().starts_with(marker);
        self.advance(if is_next { marker.len() } else { 0 });
        is_next
    }

    /// Calls `value` with each key; it must read or [skip](Self::skip) that key's value.
    pub fn mapping(&mut self, mut value: impl FnMut(&mut Self, &'a [u8]) -> Parsed) -> Parsed {
        if self.peek() == b'{' {
            return self.flow(b'}', |parser| {
                let key = parser.key()?;
                value(parser, key)
            });
        } else if self.flow_depth > 0 {
            return Err(self.expected("`{`"));
        }
        let column = self.column();
        loop {
            let key = self.key()?;
            self.key_column = column;
            value(self, key)?;
            if self.is_document_end() || self.column() < column {
                return Ok(());
            } else if self.column() > column {
                return Err(self.expected("a key in line with the one before"));
            }
        }
    }

    /// Calls `item` to read each item.
    pub fn sequence(&mut self, mut item: impl FnMut(&mut Self) -> Parsed) -> Parsed {
        if self.peek() == b'[' {
            return self.flow(b']', item);
        } else if self.is_absent() {
            return Ok(());
        } else if !self.is_dash() {
            return Err(self.expected("a list"));
        }
        let column = self.column();
        while self.column() == column && self.is_dash() {
            self.advance(1);
            self.key_column = column;
            item(self)?;
        }
        Ok(())
    }

    pub fn skip(&mut self) -> Parsed {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err("collections nest too deep".into());
        } else if self.peek() == b'[' || self.is_dash() && !self.is_absent() {
            self.sequence(Self::skip)?;
        } else if self.peek() == b'{'
            || !self.is_absent() && self.flow_depth == 0 && self.key_length().is_some()
        {
            self.mapping(|parser, _| parser.skip())?;
        } else {
            self.string()?;
        }
        self.depth -= 1;
        Ok(())
    }

    #[inline]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Parsed<T> {
        let word = self.plain();
        let number = match word {
            [b'0', b'x' | b'X', digits @ ..] => text::number(digits, "hexadecimal digits", 16),
            _ => text::number(word, "a number", 10),
        };
        T::try_from(number?).map_err(|_| unexpected("a smaller number", word))
    }

    pub fn string(&mut self) -> Parsed<Cow<'a, [u8]>> {
        let (quote, rest) = (self.peek(), self.rest());
        if self.is_absent() || !matches!(quote, b'\'' | b'"') {
            return Ok(self.plain().into());
        }
        let (mut string, mut at) = (Vec::new(), 1);
        loop {
            match rest[at..] {
                [b'\'', b'\'', ..] if quote == b'\'' => {
                    string.push(quote);
                    at += 2;
                }
                [b'\\', ..] if quote == b'"' => at += 1 + unescape(&rest[at + 1..], &mut string)?,
                [byte, ..] if byte == quote => break,
                [] => return Err(self.expected("a closed quotation")),
                [byte, ..] => {
                    string.push(byte);
                    at += 1;
                }
            }
        }
        self.advance(at + 1);
        Ok(string.into())
    }

    fn flow(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Parsed) -> Parsed {
        self.flow_depth += 1;
        self.advance(1);
        while self.peek() != close {
            item(self)?;
            if self.peek() == b',' {
                self.advance(1);
            } else if self.peek() != close {
                return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
            }
        }
        self.flow_depth -= 1;
        self.advance(1);
        Ok(())
    }

    #[inline]
    fn key(&mut self) -> Parsed<&'a [u8]> {
        let Some(length) = self.key_length() else {
            return Err(self.expected("a key"));
        };
        let key = &self.rest()[..length];
        self.advance(length + 1);
        Ok(key)
    }

    #[inline]
    fn key_length(&self) -> Option<usize> {
        let rest = self.rest();
        let length = rest.iter().position(|&byte| byte <= b' ' || byte == b':')?;
        (rest[length] == b':' && rest.get(length + 1).is_none_or(|&next| next <= b' '))
            .then_some(length)
    }

    #[inline]
    fn plain(&mut self) -> &'a [u8] {
        let rest = if self.is_absent() { &[] } else { self.rest() };
        let in_flow = self.flow_depth > 0;
        let ends = |at: &usize| match rest[*at] {
            b'\n' | b'\r' => true,
            b',' | b']' | b'}' => in_flow,
            b'#' => *at > 0 && rest[*at - 1] == b' ',
            _ => false,
        };
        let word = rest[..(0..rest.len()).find(ends).unwrap_or(rest.len())].trim_ascii_end();
        self.advance(word.len());
        word
    }

    /// Steps over a token of `length` bytes, and the space and comments after it.
    #[inline]
    fn advance(&mut self, length: usize) {
        let mut at = self.at + length;
        if length > 0 {
            self.previous = at;
        }
        while let Some(&byte) = self.text.get(at) {
            match byte {
                b' ' | b'\t' => {
                    // Most of a profile is indentation.
                    let eight = self.text[at..].first_chunk().copied().unwrap_or_default();
                    let differing = u64::from_le_bytes(eight) ^ u64::from_le_bytes([b' '; 8]);
                    at += (differing.trailing_zeros() as usize / 8).max(1);
                }
                b'\n' | b'\r' => {
                    at += 1;
                    self.line_start = at;
                }
                b'#' => {
                    at = memchr::memchr2(b'\n', b'\r', &self.text[at..])
                        .map_or(self.text.len(), |end| at + end)
                }
                _ => break,
            }
        }
        self.at = at;
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    #[inline]
    fn peek(&self) -> u8 {
        self.text.get(self.at).copied().unwrap_or(0)
    }

    #[inline]
    fn column(&self) -> usize {
        self.at - self.line_start
    }

    #[inline]
    fn is_dash(&self) -> bool {
        self.flow_depth == 0 && matches!(self.rest(), [b'-', b' ' | b'\n' | b'\r', ..])
    }

    #[inline]
    fn is_document_end(&self) -> bool {
        self.is_at_end()
            || self.column() == 0 && matches!(self.rest().first_chunk(), Some(b"..." | b"---"))
    }

    /// Whether the key before has no value. A list may stand in line with its key.
    #[inline]
    fn is_absent(&self) -> bool {
        let needed = self.key_column + 1;
        self.flow_depth == 0
            && (self.is_at_end()
                || self.column() < needed && self.column() + usize::from(self.is_dash()) < needed)
    }

    #[cold]
    fn expected(&mut self, what: &str) -> String {
        self.previous = self.at;
        let line = self.rest().split(|byte| b"\r\n".contains(byte)).next();
        unexpected(what, line.unwrap_or_default())
    }
}

/// Appends what follows a backslash stands for, and gives its length.
fn unescape(escape: &[u8], out: &mut Vec<u8>) -> Parsed<usize> {
    let digits = match escape.first() {
        Some(b'x') => 2,
        Some(b'u') => 4,
        Some(b'U') => 8,
        _ => 0,
    };
    let code = match escape.get(..=digits) {
        Some([_, digits @ ..]) if !digits.is_empty() => {
            text::number(digits, "hexadecimal digits", 16).ok()
        }
        Some(&[letter]) => {
            let letters = b"0abtnvfre \"/\\N_LP";
            let meanings = "\0\x07\x08\t\n\x0b\x0c\r\x1b \"/\\\u{85}\u{a0}\u{2028}\u{2029}";
            let position = letters.iter().position(|&it| it == letter);
            position.and_then(|at| Some(meanings.chars().nth(at)?.into()))
        }
        _ => None,
    };
    let character = code.and_then(|code| char::from_u32(code as u32));
    let character = character.ok_or_else(|| unexpected("an escape", escape))?;
    out.extend(character.encode_utf8(&mut [0; 4]).bytes());
    Ok(digits + 1)
}
