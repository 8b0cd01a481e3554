//! The arguments that `TF_CLI_ARGS` and its forms for one subcommand add to a command line.

use os::environment::text_variable;

/// The words that the CLI puts just after the subcommand.
pub fn for_subcommand(subcommand: &str) -> Vec<String> {
    let specific = format!("TF_CLI_ARGS_{}", subcommand.replace([' ', '-'], "_"));
    let values = [specific.as_str(), "TF_CLI_ARGS"].into_iter().filter_map(text_variable);
    values.flat_map(|value| split(&value)).collect()
}

/// These rules are go-shellwords', not a shell's: a backslash escapes anything within double quotes too, `#` begins no
/// comment, a substitution stays as it is written, and a shell operator silently ends the list. The CLI refuses a
/// quote that is never closed, so what we make of one does not matter.
fn split(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut closing: Option<char> = None;
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (character, closing) {
            ('\\', _) if closing != Some('\'') => word.get_or_insert_default().extend(characters.next()),
            (' ' | '\t' | '\r' | '\n', None) => words.extend(word.take()),
            (';' | '&' | '|' | '<' | '>', None) => {
                let names_descriptor = |word: &mut String| word.starts_with(|first: char| first.is_ascii_digit());
                if character == '>' {
                    word.take_if(names_descriptor);
                }
                break;
            }
            ('"' | '\'', None) => {
                word.get_or_insert_default();
                closing = Some(character);
            }
            ('"' | '\'', Some(expected)) if character == expected => closing = None,
            _ => {
                word.get_or_insert_default().push(character);
                closing = match (character, closing) {
                    ('`', None) => Some('`'),
                    ('(', None) => Some(')'),
                    (_, Some(expected)) if character == expected => None,
                    _ => closing,
                };
            }
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_split_as_the_cli_splits_them() {
        for (text, words) in [
            (r#"-var 'a=b c'  -var="d=\"e\" \f""#, &["-var", "a=b c", r#"-var=d="e" f"#][..]),
            (r"a\ b 'c\' '' #d", &["a b", r"c\", "", "#d"]),
            ("-var=a=$(b c) -var=d=`e f`", &["-var=a=$(b c)", "-var=d=`e f`"]),
            ("-a; -b", &["-a"]),
            ("-a 2>log", &["-a"]),
        ] {
            assert_eq!(split(text), words, "{text}");
        }
    }
}
