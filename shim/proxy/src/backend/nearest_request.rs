//! Tells the user how a request that was never recorded differs from the nearest one that was.

use protocol::Rpc;
use protocol::content::{self, Difference};
use protocol::message::{self, Shapes, Side};
use protocol::rpc::name_at;

use super::script::Script;

const MOST_DIFFERENCES: usize = 6;

pub fn describe(script: &Script, path: &str, body: &[u8]) -> String {
    let read = |body, shapes| content::resource_parts(message::parts(Rpc::at(path), Side::Request, body, &shapes));
    let asked = read(body, Shapes::default());
    let same_kind = script.calls.iter().filter(|call| call.is_whole && name_at(&call.path) == name_at(path));
    let compared = same_kind.map(|call| {
        let recorded = read(&call.request, script.lookups.shapes_of(call.id));
        (call, content::differences(&recorded, &asked))
    });
    let Some((nearest, mut differences)) = compared.min_by_key(|(_, differences)| distance(differences)) else {
        return format!("no {} request was recorded.", name_at(path));
    };
    // Another type's schema cannot say which of this request's values are secret.
    if differences.iter().any(is_of_type) {
        differences.retain(is_of_type);
    }
    let mut text = format!(
        "this request was never recorded. The nearest is {} ({}), which differs in:",
        nearest.id, nearest.title
    );
    for Difference { path, values: [then, now] } in differences.iter().take(MOST_DIFFERENCES) {
        text += &format!("\n  {path}: was {then}, is now {now}");
    }
    if differences.len() > MOST_DIFFERENCES {
        text += &format!("\n  and {} more", differences.len() - MOST_DIFFERENCES);
    }
    text
}

fn is_of_type(difference: &Difference) -> bool {
    difference.path == "type_name"
}

/// Another type is furthest. Next comes a request from another phase, which shows in its unknown values.
fn distance(differences: &[Difference]) -> (bool, usize, usize) {
    let unknowns = differences.iter().filter(|each| each.values.iter().any(|value| value == "(unknown)")).count();
    (differences.iter().any(is_of_type), unknowns, differences.len())
}
