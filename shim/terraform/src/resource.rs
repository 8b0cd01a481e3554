//! The address of a resource, such as `module.db["a"].aws_instance.web[0]`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Managed,
    Data,
    Ephemeral,
    List,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resource<'a> {
    pub address: &'a str,
    pub mode: Mode,
    pub type_name: &'a str,
}

impl<'a> Resource<'a> {
    /// Reads the address that the text begins with, and also gives what follows it.
    pub fn at_start_of(text: &'a str) -> Option<(Self, &'a str)> {
        let mut rest = text;
        while let Some(module) = rest.strip_prefix("module.") {
            let (_, after_name) = split_name(module)?;
            rest = skip_key(after_name).strip_prefix('.')?;
        }
        let (mode, rest) = match rest.split_once('.')? {
            ("data", rest) => (Mode::Data, rest),
            ("ephemeral", rest) => (Mode::Ephemeral, rest),
            ("list", rest) => (Mode::List, rest),
            _ => (Mode::Managed, rest),
        };
        let (type_name, rest) = split_name(rest)?;
        let (_, rest) = split_name(rest.strip_prefix('.')?)?;
        let rest = skip_key(rest);
        // The CLIs write these like resources.
        if ["local", "var", "output"].contains(&type_name) {
            return None;
        }
        Some((Self { address: &text[..text.len() - rest.len()], mode, type_name }, rest))
    }
}

/// The address without its keys, which is that of its block in the configuration.
pub fn block_of(address: &str) -> String {
    let mut block = String::new();
    let mut rest = address;
    while let Some(bracket) = rest.find('[') {
        block += &rest[..bracket];
        rest = after_key(&rest[bracket..]).unwrap_or_default();
    }
    block + rest
}

fn split_name(text: &str) -> Option<(&str, &str)> {
    let ends_name = |character: char| character.is_whitespace() || ".[]:\"".contains(character);
    let (name, rest) = text.split_at(text.find(ends_name).unwrap_or(text.len()));
    if name.is_empty() { None } else { Some((name, rest)) }
}

fn skip_key(text: &str) -> &str {
    after_key(text).unwrap_or(text)
}

fn after_key(text: &str) -> Option<&str> {
    let key = text.strip_prefix('[')?;
    let Some(quoted) = key.strip_prefix('"') else {
        return key.trim_start_matches(|character: char| character.is_ascii_digit()).strip_prefix(']');
    };
    let mut characters = quoted.chars();
    loop {
        match characters.next()? {
            '"' => return characters.as_str().strip_prefix(']'),
            '\\' => drop(characters.next()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_may_hold_anything() {
        let address = r#"module.m["a\"].b: \\"].module.n[2].data.x_y.é["[0]"]"#;
        let line = format!("{address}: rest");
        let expected = Resource { address, mode: Mode::Data, type_name: "x_y" };
        assert_eq!(Resource::at_start_of(&line), Some((expected, ": rest")));
        assert_eq!(block_of(address), "module.m.module.n.data.x_y.é");
    }

    #[test]
    fn other_parts_of_a_graph_are_no_resources() {
        for name in ["root", "local.x", "module.m (close)", "module.m.output.o", r#"provider["r.test/a/b"]"#] {
            assert_eq!(Resource::at_start_of(name), None, "{name}");
        }
    }
}
