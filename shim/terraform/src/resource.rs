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

/// A managed resource's address in the parts that a state has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instance {
    /// Such as `module.db["a"]`. It is empty for the root module.
    pub module: String,
    pub type_name: String,
    pub name: String,
    pub key: Option<Key>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
pub enum Key {
    Number(u64),
    Text(String),
}

impl Instance {
    pub fn parse(address: &str) -> Option<Self> {
        let (resource, "") = Resource::at_start_of(address)? else { return None };
        let mut rest = Some(address).filter(|_| resource.mode == Mode::Managed)?;
        while let Some(module) = rest.strip_prefix("module.") {
            rest = skip_key(split_name(module)?.1).strip_prefix('.')?;
        }
        let (name, key) = split_name(rest.get(resource.type_name.len() + 1..)?)?;
        let key = match key.strip_prefix('[').and_then(|key| key.strip_suffix(']')) {
            None => None,
            Some(key) => Some(match key.parse() {
                Ok(number) => Key::Number(number),
                Err(_) => Key::Text(hcl_edit::parser::parse_expr(key).ok()?.as_str()?.to_owned()),
            }),
        };
        let module = address[..address.len() - rest.len()].trim_end_matches('.').to_owned();
        Some(Self { module, type_name: resource.type_name.to_owned(), name: name.to_owned(), key })
    }

    /// Such as `network.subnets`, as in `init`'s list of modules.
    pub fn module_key(&self) -> String {
        Vec::from_iter(block_of(&self.module).split('.').skip(1).step_by(2)).join(".")
    }

    /// Whether the two differ at most in their own keys.
    pub fn is_of_same_resource(&self, other: &Self) -> bool {
        (&self.module, &self.type_name, &self.name) == (&other.module, &other.type_name, &other.name)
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
    fn an_instance_has_its_key_as_a_state_stores_it() {
        let instance = Instance::parse(r#"module.a["x.module.y"].module.b.t_u.n["\"$${é}\n%%{\u0001"]"#).unwrap();
        assert_eq!(instance.key, Some(Key::Text("\"${é}\n%{\u{1}".into())));
        assert_eq!((&*instance.module, &*instance.module_key()), (r#"module.a["x.module.y"].module.b"#, "a.b"));
        assert_eq!(Instance::parse("t_u.n[7]").unwrap().key, Some(Key::Number(7)));
        assert_eq!(Instance::parse("data.t_u.n"), None);
    }

    #[test]
    fn other_parts_of_a_graph_are_no_resources() {
        for name in ["root", "local.x", "module.m (close)", "module.m.output.o", r#"provider["r.test/a/b"]"#] {
            assert_eq!(Resource::at_start_of(name), None, "{name}");
        }
    }
}
