//! Reads a request to GitHub's GraphQL API, in which one address leads to everything that a login
//! can reach.
//!
//! A query must start at one of the remotes, and may follow only fields that stay in it. Where a
//! field leads out, as to an author or a fork, it may ask for little more than names. A mutation
//! names its subject by an opaque id, so that id must be one that such a query has returned.

use std::collections::{BTreeMap, HashSet};

use graphql_parser::query::{self, Definition, OperationDefinition, Selection};
use intutic_wire::json::Document;
use intutic_wire::words::listed;
use serde_json::{Map, Value};

use crate::id_paths::IdPaths;
use crate::reading::{Reading, RefChange};
use crate::remote::Remote;
use crate::rest::is_bounded_search;

const MOST_DEPTH: usize = 48;
/// Fragments that use each other can make a short document stand for any number of fields.
const MOST_SELECTIONS: usize = 20_000;

/// The fields of a list, which leads wherever the field above it does.
const OF_A_LIST: &str = "nodes edges node pageInfo";
/// Fields that lead from something in a repository to something else in the same one.
const INWARD: &str = "pullRequest pullRequests issue issues issueOrPullRequest comment comments \
    commentEdge issueComment reviews latestReviews latestOpinionatedReviews pullRequestReview \
    reviewThreads thread replyTo reviewRequests reactionGroups reactions labels label labelable \
    assignable milestone milestones commit commits mergeCommit potentialMergeCommit history parents \
    authors files statusCheckRollup contexts status checkSuite checkSuites checkRuns workflowRun \
    workflow annotations steps ref refs baseRef defaultBranchRef target compare object tree entries \
    branchProtectionRule autoMergeRequest mergeQueueEntry release releases latestRelease \
    releaseAssets issueTemplates pullRequestTemplates languages repositoryTopics timelineItems \
    projects";
/// An event of a timeline may name a commit or a ref of any repository, such as one that mentions
/// the issue.
const ELSEWHERE_IN_A_TIMELINE: &str = "commit ref";
/// Fields that may be followed outside the remotes, since they only say what something belongs to.
const NAMING: &str = "owner repository defaultBranchRef organization team teams user author \
    project column fieldValueByName";
/// Fields that give a text or a token, and so may not be read outside the remotes.
const CONTENT: [&str; 4] = ["body", "text", "readme", "tempCloneToken"];

/// The mutations of ordinary work on pull requests and issues.
const ORDINARY: &str = "createPullRequest updatePullRequest closePullRequest reopenPullRequest \
    markPullRequestReadyForReview convertPullRequestToDraft requestReviews requestReviewsByLogin \
    addPullRequestReview addPullRequestReviewComment addPullRequestReviewThread \
    addPullRequestReviewThreadReply submitPullRequestReview resolveReviewThread \
    unresolveReviewThread disablePullRequestAutoMerge createIssue updateIssue closeIssue \
    reopenIssue addComment updateIssueComment addReaction removeReaction addLabelsToLabelable \
    removeLabelsFromLabelable addAssigneesToAssignable removeAssigneesFromAssignable \
    replaceActorsForAssignable";
const MERGING: &str =
    "mergePullRequest enablePullRequestAutoMerge enqueuePullRequest updatePullRequestBranch";
const COMMITTING: &str =
    "createCommitOnBranch createRef createLinkedBranch mergeBranch revertPullRequest";
const REPLACING: &str = "updateRef updateRefs deleteRef";
/// The members of a mutation's input that name what it acts on.
const SUBJECTS: &str = "id repositoryId pullRequestId pullRequestReviewId \
    pullRequestReviewThreadId threadId inReplyTo issueId parentIssueId subjectId labelableId \
    assignableId refId";

type Field<'a> = query::Field<'a, &'a str>;
type Selections<'a> = query::SelectionSet<'a, &'a str>;

/// What the fields of a selection belong to.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Query,
    Mutation,
    Inside,
    Outside,
    /// The description of the API itself.
    Schema,
}

struct Walk<'a> {
    remotes: &'a [&'a Remote],
    ids: &'a HashSet<String>,
    fragments: BTreeMap<&'a str, &'a Selections<'a>>,
    variables: Map<String, Value>,
    /// The field that fills each place in the reply. An alias can give a field any key.
    keys: BTreeMap<Vec<String>, &'a str>,
    selections: usize,
    reading: Reading,
}

pub(crate) fn read(body: &[u8], remotes: &[&Remote], ids: &HashSet<String>) -> Reading {
    // This parser refuses a repeated key, of which a server might read the other one.
    let request = Document::parse(body, MOST_DEPTH)
        .ok()
        .and_then(|_| serde_json::from_slice::<Map<String, Value>>(body).ok());
    let reading = request.and_then(|request| read_request(&request, remotes, ids));
    reading.unwrap_or_else(|| Reading::unreadable("this GraphQL request cannot be read"))
}

fn read_request(
    request: &Map<String, Value>,
    remotes: &[&Remote],
    ids: &HashSet<String>,
) -> Option<Reading> {
    let text = request.get("query")?.as_str().filter(|text| is_plain(text))?;
    let document = query::parse_query::<&str>(text).ok()?;
    let given = match request.get("variables") {
        None | Some(Value::Null) => Map::new(),
        Some(Value::String(text)) => serde_json::from_str(text).ok()?,
        Some(variables) => variables.as_object()?.clone(),
    };
    let (fragments, variables, keys, selections, reading) = Default::default();
    let mut walk = Walk { remotes, ids, fragments, variables, keys, selections, reading };
    for definition in &document.definitions {
        if let Definition::Fragment(own) = definition
            && walk.fragments.insert(own.name, &own.selection_set).is_some()
        {
            return None;
        }
    }
    // The server runs only one of the operations, but all are read.
    for definition in &document.definitions {
        let (place, declared, selections) = match definition {
            Definition::Fragment(_) => continue,
            Definition::Operation(OperationDefinition::Subscription(_)) => return None,
            Definition::Operation(OperationDefinition::SelectionSet(own)) => {
                (Place::Query, &[][..], own)
            }
            Definition::Operation(OperationDefinition::Query(own)) => {
                (Place::Query, &own.variable_definitions[..], &own.selection_set)
            }
            Definition::Operation(OperationDefinition::Mutation(own)) => {
                (Place::Mutation, &own.variable_definitions[..], &own.selection_set)
            }
        };
        let defaults = declared.iter().filter_map(|variable| {
            Some((variable.name.to_owned(), walk.value(variable.default_value.as_ref()?)))
        });
        let variables = defaults.chain(given.clone()).collect();
        walk.variables = variables;
        walk.select(selections, place, &[], 0)?;
    }
    // Such a request may still be sent, under another token or with approval.
    if walk.reading.outside.is_some() || walk.reading.unusual.is_some() {
        walk.reading.id_paths = IdPaths::default();
    }
    Some(walk.reading)
}

/// Whether parsers agree on where the comments and the block strings of `text` end. The parser here
/// also panics on a block string that is indented with spaces outside ASCII.
fn is_plain(text: &str) -> bool {
    let has_odd_block = text.contains(r#"""""#)
        && (text.contains(|c: char| c.is_whitespace() && !c.is_ascii())
            || [r#"\""""#, r#""""""#].iter().any(|quotes| text.contains(quotes)));
    !has_odd_block && !text.replace("\r\n", "").contains('\r')
}

impl<'a> Walk<'a> {
    /// Returns `None` if the document is too large or is not valid.
    fn select(
        &mut self,
        selections: &'a Selections<'a>,
        place: Place,
        path: &[String],
        depth: usize,
    ) -> Option<()> {
        self.selections += selections.items.len();
        if depth > MOST_DEPTH || self.selections > MOST_SELECTIONS {
            return None;
        }
        selections.items.iter().try_for_each(|selection| match selection {
            Selection::InlineFragment(own) => {
                self.select(&own.selection_set, place, path, depth + 1)
            }
            Selection::FragmentSpread(own) => {
                self.select(self.fragments.get(own.fragment_name).copied()?, place, path, depth + 1)
            }
            Selection::Field(field) => {
                let path = [path, &[field.alias.unwrap_or(field.name).to_owned()]].concat();
                let below = self.enter(field, place, &path)?;
                self.select(&field.selection_set, below, &path, depth + 1)
            }
        })
    }

    /// Notes what `field` does, and returns the place that it leads to.
    fn enter(&mut self, field: &Field<'a>, place: Place, path: &[String]) -> Option<Place> {
        let (name, mut arguments) = (field.name, Map::new());
        for (key, value) in &field.arguments {
            if arguments.insert((*key).to_owned(), self.value(value)).is_some() {
                return None;
            }
        }
        if self.keys.insert(path.to_vec(), name).is_some_and(|other| other != name) {
            self.note_outside(format!("two fields share the key of `{name}`"));
        }
        let is_leaf = field.selection_set.items.is_empty();
        let is_naming = listed(NAMING, name) && (name != "repository" || arguments.is_empty());
        Some(match place {
            _ if name == "__typename" => place,
            Place::Schema => place,
            Place::Query => self.start_query(name, &arguments),
            Place::Mutation => self.start_mutation(name, &arguments),
            _ if listed(OF_A_LIST, name) => place,
            Place::Inside if name == "id" => {
                self.reading.id_paths.0.push(path.to_vec());
                place
            }
            Place::Inside if listed(ELSEWHERE_IN_A_TIMELINE, name) && self.is_in_timeline(path) => {
                Place::Outside
            }
            Place::Inside if name != "tempCloneToken" && (is_leaf || listed(INWARD, name)) => place,
            Place::Inside if !is_leaf => Place::Outside,
            Place::Outside if is_naming => place,
            _ if is_leaf && !CONTENT.iter().any(|own| name.starts_with(own)) => place,
            _ => {
                self.note_outside(format!("the field `{name}` leads out of them here"));
                Place::Outside
            }
        })
    }

    fn is_in_timeline(&self, path: &[String]) -> bool {
        (1..path.len()).any(|length| self.keys.get(&path[..length]) == Some(&"timelineItems"))
    }

    fn start_query(&mut self, name: &str, arguments: &Map<String, Value>) -> Place {
        let text = |key| arguments.get(key).and_then(Value::as_str).unwrap_or_default();
        let repository = format!("{}/{}", text("owner"), text("name"));
        match name {
            "__schema" | "__type" => return Place::Schema,
            "viewer" | "user" | "organization" | "rateLimit" => return Place::Outside,
            "repository" if self.remotes.iter().any(|own| own.is_named(&repository)) => {}
            "repository" => self.note_outside(format!("{repository:.200?} is not among them")),
            "search" if text("type").starts_with("ISSUE") => {
                if !is_bounded_search(text("query"), self.remotes) {
                    self.note_outside("this search is not limited to them by `repo:`".to_owned());
                }
            }
            "node" => self.check_ids(Vec::from_iter(arguments.get("id"))),
            "nodes" => {
                let ids = arguments.get("ids").and_then(Value::as_array);
                self.check_ids(ids.into_iter().flatten().collect());
            }
            _ => self.note_outside(format!("the query `{name}` does not start at one of them")),
        }
        Place::Inside
    }

    fn start_mutation(&mut self, name: &str, arguments: &Map<String, Value>) -> Place {
        if listed(MERGING, name) || listed(COMMITTING, name) {
            self.reading.changes.push(RefChange::Extends);
        } else if listed(REPLACING, name) {
            self.reading.changes.push(RefChange::ReplacesAny);
        }
        let is_unusual = !listed(ORDINARY, name) && !listed(MERGING, name);
        if is_unusual {
            self.reading.unusual.get_or_insert_with(|| format!("the mutation `{name}`"));
        }
        let input = arguments.get("input").and_then(Value::as_object).into_iter().flatten();
        let subjects = input.filter(|(key, id)| listed(SUBJECTS, key) && !id.is_null());
        let ids = Vec::from_iter(subjects.map(|(_, id)| id));
        // A person who is asked cannot tell from an id which repository it is in.
        if !is_unusual || !ids.is_empty() {
            self.check_ids(ids);
        }
        Place::Inside
    }

    fn check_ids(&mut self, ids: Vec<&Value>) {
        let is_known = |id: &Value| id.as_str().is_some_and(|id| self.ids.contains(id));
        if ids.is_empty() || !ids.into_iter().all(is_known) {
            let cause = "this request names an id that is not known to be in one of them; look it \
                up first, in a query that starts at `repository`";
            self.note_outside(cause.to_owned());
        }
    }

    fn note_outside(&mut self, cause: String) {
        self.reading.outside.get_or_insert(cause);
    }

    /// An argument's value, with its variables filled in. Only texts matter here.
    fn value(&self, value: &query::Value<'a, &'a str>) -> Value {
        match value {
            query::Value::Variable(name) => self.variables.get(*name).cloned().unwrap_or_default(),
            query::Value::String(text) => text.as_str().into(),
            query::Value::Enum(name) => (*name).into(),
            query::Value::List(items) => items.iter().map(|item| self.value(item)).collect(),
            query::Value::Object(members) => {
                members.iter().map(|(key, value)| (*key, self.value(value))).collect()
            }
            query::Value::Null => Value::Null,
            _ => Value::Bool(true),
        }
    }
}
