//! A place within a request's value, with what the schema says of it.

use protocol::schema::{Attribute, Shape};
use protocol::value::{self, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    Index(usize),
}

#[derive(Clone)]
pub struct Place<'a> {
    pub steps: Vec<Step>,
    /// Such as `rule[0].tags["a"]`.
    pub path: String,
    pub shape: &'a Shape,
    /// Absent for an element.
    pub attribute: Option<&'a Attribute>,
    pub is_secret: bool,
}

impl<'a> Place<'a> {
    pub fn root(shape: &'a Shape) -> Self {
        Self { steps: Vec::new(), path: String::new(), shape, attribute: None, is_secret: false }
    }

    /// The attribute's name, or the map's key.
    pub fn name(&self) -> &str {
        match self.steps.last() {
            Some(Step::Key(name)) => name,
            _ => "",
        }
    }

    pub fn is_block(&self) -> bool {
        self.attribute.is_some_and(|attribute| attribute.is_block)
    }

    pub fn is_required(&self) -> bool {
        self.attribute.is_some_and(|attribute| attribute.is_required)
    }

    pub fn is_collection(&self) -> bool {
        matches!(self.shape, Shape::List(_) | Shape::Set(_) | Shape::Map(_))
    }

    pub fn get<'v>(&self, root: &'v Value) -> &'v Value {
        let step = |parent: &'v Value, step: &Step| match step {
            Step::Key(key) => value::untyped(&parent[key.as_str()]),
            Step::Index(index) => value::untyped(&parent[*index]),
        };
        self.steps.iter().fold(root, step)
    }

    /// The attributes that are set, or the elements.
    pub fn children(&self, root: &Value) -> Vec<Self> {
        let steps: Vec<_> = match self.get(root) {
            Value::Array(items) => (0..items.len()).map(Step::Index).collect(),
            Value::Map(members) => {
                members.iter().filter_map(|(key, _)| Some(Step::Key(key.as_str()?.into()))).collect()
            }
            _ => Vec::new(),
        };
        let is_set =
            |child: &Self| child.attribute.is_none() || ![Value::Nil, child.absent()].contains(child.get(root));
        steps.into_iter().map(|step| self.child(step)).filter(is_set).collect()
    }

    /// The places at or under this one that have none under them.
    pub fn leaves(&self, root: &Value) -> Vec<Self> {
        let children = self.children(root);
        if children.is_empty() { vec![self.clone()] } else { children.iter().flat_map(|it| it.leaves(root)).collect() }
    }

    fn child(&self, step: Step) -> Self {
        let attribute = match (self.shape, &step) {
            (Shape::Object(attributes), Step::Key(name)) => attributes.get(name),
            _ => None,
        };
        let path = match &step {
            Step::Key(name) if self.path.is_empty() => name.clone(),
            Step::Key(name) if attribute.is_some() => format!("{}.{name}", self.path),
            Step::Key(_) if self.is_secret => format!("{}[(sensitive)]", self.path),
            Step::Key(key) => format!("{}[{}]", self.path, serde_json::Value::from(key.as_str())),
            Step::Index(index) => format!("{}[{index}]", self.path),
        };
        Self {
            shape: attribute.map_or(self.shape.child(None).0, |attribute| &attribute.shape),
            steps: [&self.steps[..], &[step]].concat(),
            path,
            attribute,
            is_secret: self.is_secret || attribute.is_some_and(|attribute| attribute.secret),
        }
    }

    /// What an attribute or block is when a configuration leaves it out.
    fn absent(&self) -> Value {
        match self.shape {
            Shape::List(_) | Shape::Set(_) if self.is_block() => Value::Array(Vec::new()),
            Shape::Map(_) if self.is_block() => Value::Map(Vec::new()),
            _ => Value::Nil,
        }
    }

    /// A copy of `root` with this text here.
    pub fn with_text(&self, root: &Value, text: &str) -> Value {
        let mut copy = root.clone();
        if let Some(held) = follow(&mut copy, &self.steps) {
            *held = text.into();
        }
        copy
    }

    fn remove(&self, root: &mut Value) -> Option<()> {
        let (last, above) = self.steps.split_last()?;
        match (follow(root, above)?, last) {
            (parent, _) if self.attribute.is_some() => *member(parent, last)? = self.absent(),
            (Value::Map(members), Step::Key(key)) => members.retain(|(other, _)| other.as_str() != Some(key)),
            (Value::Array(items), &Step::Index(index)) if index < items.len() => drop(items.remove(index)),
            _ => {}
        }
        Some(())
    }
}

/// A copy of `root` without these children of one place, which are in their order.
pub fn without(root: &Value, places: &[Place]) -> Value {
    let mut copy = root.clone();
    // From the back, so that the other indexes stay right.
    for place in places.iter().rev() {
        place.remove(&mut copy);
    }
    copy
}

fn follow<'v>(root: &'v mut Value, steps: &[Step]) -> Option<&'v mut Value> {
    let mut held = root;
    for step in steps {
        held = member(held, step)?;
        if !std::ptr::eq(value::untyped(held), held) {
            held = member(held, &Step::Index(1))?;
        }
    }
    Some(held)
}

fn member<'v>(parent: &'v mut Value, step: &Step) -> Option<&'v mut Value> {
    match (parent, step) {
        (Value::Array(items), Step::Index(index)) => items.get_mut(*index),
        (Value::Map(members), Step::Key(key)) => {
            members.iter_mut().find(|(other, _)| other.as_str() == Some(key)).map(|(_, member)| member)
        }
        _ => None,
    }
}
