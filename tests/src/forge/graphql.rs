//! The part of GitHub's GraphQL API that `gh` needs for pull requests. A reply has exactly the
//! fields that were asked for, and null for those that the forge does not keep.

use graphql_parser::query::{
    self, Definition, Document, OperationDefinition, Selection, SelectionSet, TypeCondition,
};
use serde_json::{Map, Value, json};

use super::{REPOSITORIES, State, USER};

type Answer = Result<Value, String>;

struct Execution<'a> {
    state: &'a State,
    document: &'a Document<'a, &'a str>,
    variables: &'a Value,
}

impl State {
    pub(super) fn graphql(&self, request: &Value) -> Value {
        let run = || {
            let text = request["query"].as_str().unwrap_or_default();
            let document = query::parse_query::<&str>(text).map_err(|error| error.to_string())?;
            let selections = document.definitions.iter().find_map(|definition| match definition {
                Definition::Operation(OperationDefinition::Query(own)) => Some(&own.selection_set),
                Definition::Operation(OperationDefinition::Mutation(own)) => {
                    Some(&own.selection_set)
                }
                Definition::Operation(OperationDefinition::SelectionSet(own)) => Some(own),
                _ => None,
            });
            let execution =
                Execution { state: self, document: &document, variables: &request["variables"] };
            execution
                .select(selections.ok_or("there is no operation")?, &json!({"__typename": "Root"}))
        };
        match run() {
            Ok(data) => json!({"data": data}),
            Err(message) => json!({"errors": [{"message": message}]}),
        }
    }

    fn resolve(&self, parent: &Value, field: &str, arguments: &Value) -> Answer {
        let mut all = self.pull_requests.lock().expect("no panic");
        let (kind, input) =
            (parent["__typename"].as_str().unwrap_or_default(), &arguments["input"]);
        let of_parent = |own: &&Value| own["repositoryId"] == parent["id"];
        let unknown = || format!("Could not resolve {field} with {arguments}");
        Ok(match (kind, field) {
            ("Root", "viewer") => json!({"id": "U_1", "login": USER}),
            ("Root", "__type") => json!({"fields": [], "enumValues": []}),
            ("Root", "repository") => {
                let is_it = |own: &Value| {
                    own["name"] == arguments["name"] && own["owner"]["login"] == arguments["owner"]
                };
                repositories().find(is_it).ok_or_else(unknown)?
            }
            ("Root", "node") => {
                all.iter().find(|own| own["id"] == arguments["id"]).ok_or_else(unknown)?.clone()
            }
            ("Root", "createPullRequest") => {
                let created = self.pull_request(input, all.len() + 1)?;
                all.push(created.clone());
                json!({"pullRequest": created})
            }
            ("Root", "mergePullRequest") => {
                let merged = all.iter_mut().find(|own| own["id"] == input["pullRequestId"]);
                merged.ok_or_else(unknown)?["state"] = "MERGED".into();
                json!({})
            }
            ("Root", "addComment") => {
                let subject = all.iter().find(|own| own["id"] == input["subjectId"]);
                json!({"commentEdge": {"node": {"url": subject.ok_or_else(unknown)?["url"]}}})
            }
            ("Root", _) => return Err(format!("Field '{field}' doesn't exist")),
            ("Repository", "pullRequests") => {
                let head = &arguments["headRefName"];
                let is_from = |own: &&Value| head.is_null() || own["headRefName"] == *head;
                let nodes = Vec::from_iter(all.iter().filter(of_parent).filter(is_from));
                json!({"totalCount": nodes.len(), "nodes": nodes})
            }
            ("Repository", "pullRequest") => {
                let found =
                    all.iter().filter(of_parent).find(|own| own["number"] == arguments["number"]);
                found.ok_or_else(unknown)?.clone()
            }
            _ => parent[field].clone(),
        })
    }

    fn pull_request(&self, input: &Value, number: usize) -> Answer {
        let repository = repositories().find(|own| own["id"] == input["repositoryId"]);
        let repository = repository.ok_or("Could not resolve to a node with that global id")?;
        let name = repository["nameWithOwner"].as_str().unwrap_or_default();
        let head = input["headRefName"].as_str().unwrap_or_default();
        if !self.root.join(format!("{name}.git/refs/heads/{head}")).is_file() {
            return Err("Head ref must be a branch".to_owned());
        }
        Ok(json!({
            "__typename": "PullRequest",
            "id": format!("PR_{number}"),
            "number": number,
            "url": format!("https://{}/{name}/pull/{number}", self.name),
            "state": "OPEN",
            "mergeStateStatus": "CLEAN",
            "author": {"login": USER},
            "repositoryId": repository["id"],
            "headRepositoryOwner": repository["owner"],
            "headRefName": head,
            "baseRefName": input["baseRefName"],
            "title": input["title"],
            "body": input["body"],
            "commits": {"totalCount": 1, "nodes": [{"commit": {}}]},
        }))
    }
}

fn repositories() -> impl Iterator<Item = Value> {
    REPOSITORIES.into_iter().filter_map(|full| {
        let (owner, name) = full.split_once('/')?;
        Some(json!({
            "__typename": "Repository",
            "id": format!("R_{name}"),
            "name": name,
            "nameWithOwner": full,
            "owner": {"id": "O_1", "login": owner},
            "viewerPermission": "WRITE",
            "defaultBranchRef": {"name": "main"},
        }))
    })
}

impl<'a> Execution<'a> {
    fn select(&self, selections: &SelectionSet<'a, &'a str>, parent: &Value) -> Answer {
        match parent {
            Value::Array(items) => {
                return items.iter().map(|own| self.select(selections, own)).collect();
            }
            Value::Object(_) => {}
            scalar => return Ok(scalar.clone()),
        }
        let mut selected = Map::new();
        for selection in &selections.items {
            let (condition, inner) = match selection {
                Selection::Field(field) => {
                    let arguments =
                        field.arguments.iter().map(|(key, own)| (*key, self.value(own)));
                    let value = self.state.resolve(parent, field.name, &arguments.collect())?;
                    let key = field.alias.unwrap_or(field.name).to_owned();
                    selected.insert(key, self.select(&field.selection_set, &value)?);
                    continue;
                }
                Selection::InlineFragment(own) => (own.type_condition.as_ref(), &own.selection_set),
                Selection::FragmentSpread(spread) => {
                    let found = self.document.definitions.iter().find_map(|own| match own {
                        Definition::Fragment(own) if own.name == spread.fragment_name => Some(own),
                        _ => None,
                    });
                    let fragment = found.ok_or("a fragment is not defined")?;
                    (Some(&fragment.type_condition), &fragment.selection_set)
                }
            };
            if condition.is_none_or(|TypeCondition::On(kind)| parent["__typename"] == *kind) {
                selected
                    .extend(self.select(inner, parent)?.as_object().cloned().unwrap_or_default());
            }
        }
        Ok(selected.into())
    }

    fn value(&self, value: &query::Value<'a, &'a str>) -> Value {
        match value {
            query::Value::Variable(name) => self.variables[*name].clone(),
            query::Value::String(text) => text.as_str().into(),
            query::Value::Int(number) => number.as_i64().into(),
            query::Value::Object(members) => {
                members.iter().map(|(key, own)| (*key, self.value(own))).collect()
            }
            _ => Value::Null,
        }
    }
}
