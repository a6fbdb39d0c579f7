//! The value of `sasl.jaas.config`: `Module flag name="value" ...;`. No error quotes it.

use std::iter::Peekable;
use std::str::Chars;

pub(super) struct Login {
    /// The class's name without its package.
    pub module: String,
    pub options: Vec<(String, String)>,
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Equals,
    End,
}

pub(super) fn parse(text: &str) -> Result<Login, &'static str> {
    use Token::{End, Equals, Text};

    let tokens = tokens(text)?;
    let is_flag =
        |flag| ["required", "requisite", "sufficient", "optional"].iter().any(|it| it.eq_ignore_ascii_case(flag));
    let (class, mut rest) = match &tokens[..] {
        [Text(class), Text(flag), rest @ ..] if is_flag(flag) => (class, rest),
        _ => return Err("it must start with a login module and `required`, with no quotes around the whole"),
    };
    let mut options = Vec::new();
    while let [Text(name), Equals, Text(value), after @ ..] = rest {
        options.push((name.clone(), value.clone()));
        rest = after;
    }
    match rest {
        [End] => Ok(Login { module: class.rsplit('.').next().unwrap_or_default().to_owned(), options }),
        [] => Err("it does not end in `;`; if it goes on over several lines, each must end in `\\` with nothing after"),
        [End, ..] => Err("there is more after its `;`, and a client has one login module"),
        _ => Err("an option in it is not written as name=\"value\""),
    }
}

fn tokens(text: &str) -> Result<Vec<Token>, &'static str> {
    let (mut chars, mut tokens) = (text.chars().peekable(), Vec::new());
    while let Some(first) = chars.next() {
        match first {
            '=' => tokens.push(Token::Equals),
            ';' => tokens.push(Token::End),
            '"' | '\'' => tokens.push(Token::Text(quoted(&mut chars, first).ok_or("a quote in it is never closed")?)),
            '“' | '”' | '‘' | '’' => return Err("it has typographic quotes in place of straight ones"),
            '/' if chars.next_if_eq(&'/').is_some() => while chars.next_if(|&next| next != '\n').is_some() {},
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.next().is_some_and(|next| next != '*' || chars.next_if_eq(&'/').is_none()) {}
            }
            _ if first.is_whitespace() => {}
            _ => {
                let rest =
                    std::iter::from_fn(|| chars.next_if(|&next| !next.is_whitespace() && !"=;\"'".contains(next)));
                tokens.push(Token::Text([first].into_iter().chain(rest).collect()));
            }
        }
    }
    Ok(tokens)
}

/// With the escapes of Java's `StreamTokenizer`.
fn quoted(chars: &mut Peekable<Chars<'_>>, quote: char) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match chars.next()? {
            end if end == quote => return Some(text),
            '\\' => match chars.next()? {
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                first @ '0'..='7' => {
                    let more = std::iter::from_fn(|| chars.next_if(|next| next.is_digit(8)));
                    let digits: String =
                        [first].into_iter().chain(more.take(if first <= '3' { 2 } else { 1 })).collect();
                    u8::from_str_radix(&digits, 8).ok()?.into()
                }
                other => other,
            },
            other => other,
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn quotes_escapes_and_comments_read_as_in_java() {
        let login =
            parse(r#"a.b.PlainLoginModule Required /* x */ username=me password = 'a;"b\\\101\'=' ; // y"#).unwrap();
        assert_eq!(login.module, "PlainLoginModule");
        assert_eq!(login.options, [("username".into(), "me".into()), ("password".into(), r#"a;"b\A'="#.into())]);
    }

    #[test]
    fn each_mistake_is_named() {
        let mistakes = [
            (r#""M required a=b;""#, "must start"),
            ("M required a=b", "does not end"),
            ("M required a=\"b;", "never closed"),
            ("M required a=“b”;", "typographic"),
            ("M required a b;", "not written as"),
            ("M required; N required;", "one login module"),
        ];
        for (text, named) in mistakes {
            assert!(parse(text).err().unwrap().contains(named), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_password_survives_quoting(password in ".*") {
            let escaped = password.replace('\\', "\\\\").replace('"', "\\\"");
            let login = parse(&format!("M required password=\"{escaped}\";")).unwrap();
            prop_assert_eq!(&login.options[0].1, &password);
        }

        #[test]
        fn what_is_accepted_has_an_end(text in r#"(M required )?[a0-9"'\\/*=; \n]{0,30}"#) {
            prop_assert!(parse(&text).is_err() || text.contains(';'));
        }
    }
}
