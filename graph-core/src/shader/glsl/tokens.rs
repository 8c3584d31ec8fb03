//! Splits GLSL into preprocessing tokens, for the checks that come before glslang.

use std::rc::Rc;

#[derive(Clone, Debug)]
pub(super) struct Token {
    /// A run of letters, digits and underscores, `##`, or one other character.
    pub text: Rc<str>,
    pub line: usize,
    pub follows_space: bool,
}

impl Token {
    pub fn has_text(&self, text: &str) -> bool {
        *self.text == *text
    }

    pub fn is_word(&self) -> bool {
        self.text.bytes().all(is_word_byte)
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The tokens of each logical line of the ASCII text `source`, without comments.
pub(super) fn split_lines(source: &str) -> Vec<Vec<Token>> {
    // Each byte, without line continuations, and its line number.
    let (mut text, mut line_numbers) = (String::new(), Vec::new());
    for (line, number) in source.split_inclusive('\n').zip(1..) {
        text.push_str(line.strip_suffix("\\\n").unwrap_or(line));
        line_numbers.resize(text.len(), number);
    }
    let (mut lines, mut current) = (Vec::new(), Vec::new());
    let (mut offset, mut follows_space) = (0, true);
    while offset < text.len() {
        let rest = &text[offset..];
        let (length, is_token) = match rest.as_bytes() {
            [b'/', b'/', ..] => (rest.find('\n').unwrap_or(rest.len()), false),
            [b'/', b'*', ..] => (rest[2..].find("*/").map_or(rest.len(), |end| end + 4), false),
            [b'\n', ..] => {
                lines.extend((!current.is_empty()).then(|| std::mem::take(&mut current)));
                (1, false)
            }
            [byte, ..] if byte.is_ascii_whitespace() => (1, false),
            [b'#', b'#', ..] => (2, true),
            bytes => (bytes.iter().take_while(|&&byte| is_word_byte(byte)).count().max(1), true),
        };
        if is_token {
            current.push(Token {
                text: rest[..length].into(),
                line: line_numbers[offset],
                follows_space,
            });
        }
        (offset, follows_space) = (offset + length, !is_token);
    }
    lines.push(current);
    lines
}

/// The name of the preprocessor directive that `line` is.
pub(super) fn get_directive(line: &[Token]) -> Option<&str> {
    match line {
        [hash, rest @ ..] if hash.has_text("#") => Some(rest.first().map_or("", |name| &name.text)),
        _ => None,
    }
}

/// A text that has each token on its own line number.
pub(super) fn join_tokens(tokens: &[Token]) -> String {
    let (mut text, mut line) = (String::new(), 1);
    for token in tokens {
        text.extend(std::iter::repeat_n('\n', token.line.saturating_sub(line)));
        line = line.max(token.line);
        text.push_str(&token.text);
        text.push(' ');
    }
    text
}
