//! Finds the ids in a GraphQL reply, at the places that its query has shown.

use serde_json::Value;

/// The places in a reply that have the ids of things in the remotes. Each is a list of keys.
#[derive(Debug, Default)]
pub struct IdPaths(pub(crate) Vec<Vec<String>>);

impl IdPaths {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn find_in(&self, reply: &[u8]) -> Vec<String> {
        let (reply, mut ids) = (serde_json::from_slice::<Value>(reply).unwrap_or_default(), vec![]);
        self.0.iter().for_each(|path| collect(&reply["data"], path, &mut ids));
        ids
    }
}

fn collect(value: &Value, path: &[String], ids: &mut Vec<String>) {
    match (value, path) {
        (Value::Array(items), _) => items.iter().for_each(|item| collect(item, path, ids)),
        (Value::Object(_), [key, rest @ ..]) => collect(&value[key], rest, ids),
        (Value::String(id), []) => ids.push(id.clone()),
        _ => {}
    }
}
