//! An answer that tfshim gives in a provider's place.

use crate::{Role, Rpc, declared, framing};

/// The body of an answer that holds only this error. Absent for a call whose answer has no diagnostics.
pub fn body(rpc: Rpc, summary: &str, detail: &str) -> Option<Vec<u8>> {
    let (_, fields) = rpc.fields();
    let &(number, _) = fields.iter().find(|(_, role)| *role == Role::Diagnostic)?;
    let error = declared::Diagnostic { severity: 1, summary: summary.to_owned(), detail: detail.to_owned() };
    let mut message = Vec::new();
    prost::encoding::message::encode(number, &error, &mut message);
    Some(framing::frame(&message))
}
