//! The calls that the provider is serving, for rules that select API requests by `rpc` or `type`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use facts::fault_rule::Rule;
use facts::protocol;
use os::threads::lock;

#[derive(Clone, Default)]
pub struct OpenCalls(Arc<Mutex<BTreeMap<u32, Open>>>);

struct Open {
    rpc: String,
    type_name: Option<String>,
}

/// The call counts as open while this lives.
pub struct Serving(OpenCalls, u32);

impl OpenCalls {
    pub fn enter(&self, call: u32, rpc: &str, type_name: Option<String>) -> Serving {
        lock(&self.0).insert(call, Open { rpc: rpc.to_owned(), type_name });
        Serving(self.clone(), call)
    }

    pub fn has_unknown(&self) -> bool {
        lock(&self.0).values().any(|call| !protocol::is_known(&call.rpc))
    }

    /// A request does not say which call it is for, so every call that it could be for must match.
    pub fn all_match(&self, rule: &Rule) -> bool {
        let open = lock(&self.0);
        let matches = |call: &Open| rule.selects_rpc(&call.rpc) && rule.selects_type(call.type_name.as_deref());
        (rule.rpc.is_none() && rule.type_name.is_none()) || (!open.is_empty() && open.values().all(matches))
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        lock(&self.0.0).remove(&self.1);
    }
}
