//! The calls that the provider is serving, for rules that select API requests by `rpc` or `type`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use journal::fault_rule::Rule;
use journal::ids::CallNumber;
use os::threads::lock;
use protocol::Rpc;
use protocol::rpc::name_at;

#[derive(Clone, Default)]
pub struct OpenCalls(Arc<Mutex<BTreeMap<CallNumber, OpenCall>>>);

struct OpenCall {
    path: String,
    type_name: Option<String>,
}

/// The call counts as open while this lives.
pub struct OpenCallGuard {
    calls: OpenCalls,
    call: CallNumber,
}

impl OpenCalls {
    pub fn enter(&self, call: CallNumber, path: &str, type_name: Option<String>) -> OpenCallGuard {
        lock(&self.0).insert(call, OpenCall { path: path.to_owned(), type_name });
        OpenCallGuard { calls: self.clone(), call }
    }

    pub fn has_unknown(&self) -> bool {
        lock(&self.0).values().any(|call| Rpc::at(&call.path) == Rpc::Unknown)
    }

    /// A request does not say which call it is for, so every call that it could be for must match.
    pub fn all_match(&self, rule: &Rule) -> bool {
        if rule.rpc.is_none() && rule.type_name.is_none() {
            return true;
        }
        let open = lock(&self.0);
        let matches =
            |call: &OpenCall| rule.selects_rpc(name_at(&call.path)) && rule.selects_type(call.type_name.as_deref());
        !open.is_empty() && open.values().all(matches)
    }
}

impl Drop for OpenCallGuard {
    fn drop(&mut self) {
        lock(&self.calls.0).remove(&self.call);
    }
}
