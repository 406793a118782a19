use serde_json::{Value, json};

use super::push::CommandList;
use super::*;

const APP: &str = r#"repository(owner: "team", name: "app")"#;

fn forge(push: Option<&str>) -> Forge {
    let remotes = [
        "https://github.com/team/app.git",
        "https://git.example.com/group/tool",
        "https://lab.example.com/team/lab",
    ];
    let push = Vec::from_iter(push.map(|pattern| vec![pattern.to_owned()]));
    let branches = BranchRules { push, protect: vec!["release/*".to_owned()] };
    Forge::new(
        remotes.map(|own| own.parse().unwrap()).into(),
        |own| own.path() != "team/lab",
        branches,
        Vec::new(),
    )
}

fn read(forge: &Forge, request: &str, body: &str) -> Reading {
    let (method, url) = request.split_once(' ').unwrap();
    let url: Uri = format!("https://{url}").parse().unwrap();
    let host = Host::parse(url.host().unwrap()).unwrap();
    forge.read((&host, 443), &[method], &url, Some(body.as_bytes()))
}

fn verdict(forge: &Forge, reading: &Reading, wants_login: bool) -> &'static str {
    match reading.ruling(wants_login, &forge.branches) {
        Ruling::Pass => "pass",
        Ruling::Anonymous => "anonymous",
        Ruling::Hold { .. } => "hold",
        Ruling::Refuse { .. } => "refuse",
    }
}

fn graphql(forge: &Forge, query: &str, variables: &Value) -> Reading {
    let body = json!({"query": query, "variables": variables}).to_string();
    read(forge, "POST api.github.com/graphql", &body)
}

#[test]
fn every_spelling_of_a_remote_names_the_same_repository() {
    for url in [
        "https://me:pass@github.com/team/app.git/",
        "git@github.com:team/app.git",
        "ssh://git@ssh.github.com:443/team/app",
    ] {
        assert_eq!(Remote::of_git_url(url).unwrap().to_string(), "https://github.com/team/app");
        assert!(url.parse::<Remote>().is_err(), "{url}");
    }
    for url in
        ["../app", "http://example.com/a", "https://example.com/", "https://example.com/a/.."]
    {
        assert_eq!(Remote::of_git_url(url), None, "{url}");
    }
}

#[test]
fn the_login_is_lent_by_path_and_the_branch_rules_cover_the_rest_api() {
    // The verdicts are with no `push` rule, with one, and with one under another token.
    let table = "\
        POST github.com/team/app.git/git-receive-pack = pass pass pass
        POST github.com/team/app/info/lfs/objects/batch = pass pass pass
        POST github.com/team/app-2.git/git-receive-pack = refuse refuse pass
        POST github.com/team/other/git-upload-pack = anonymous anonymous pass
        POST github.com/team/app/info/%252e%252e/x/git-receive-pack = refuse refuse hold
        POST github.com/team/app/settings = refuse refuse pass
        GET api.github.com/repos/Team/App/compare/main...topic = pass pass pass
        GET api.github.com/repos/team/other = anonymous anonymous pass
        GET api.github.com/user = pass pass pass
        GET api.github.com/user/repos = anonymous anonymous pass
        GET api.github.com/search/issues?q=bug+repo%3Ateam%2Fapp = pass pass pass
        GET api.github.com/search/code?q=repo:team/app+org:team = anonymous anonymous pass
        GET api.github.com/search/code?q=repo:team/app&%71=key = anonymous anonymous pass
        GET api.github.com/search/code?q=%22+repo:team/app+%22 = anonymous anonymous pass
        GET api.github.com/search/code?q=repo:team/app+OR+key = anonymous anonymous pass
        GET api.github.com/search/labels?q=repo:team/app&repository_id=7 = anonymous anonymous pass
        POST api.github.com/user/keys = refuse refuse pass
        POST api.github.com/gists = refuse refuse pass
        POST api.github.com/repos/team/app/pulls = pass pass pass
        POST api.github.com/repos/team/app/keys = hold hold pass
        DELETE api.github.com/repos/team/app = hold hold pass
        PUT api.github.com/repos/team/app/pulls/1/merge = pass hold hold
        PUT api.github.com/repos/team/app/contents/a = pass hold hold
        PATCH api.github.com/repos/team/app/git/refs/heads/main = hold refuse refuse
        PATCH api.github.com/repositories/7/git/refs/heads/main = refuse refuse refuse
        DELETE api.github.com/repos/team/app/git/refs/heads%2Frelease/1 = hold refuse refuse
        DELETE api.github.com/repos/team/app/git/refs/heads/agent/a = pass pass pass
        POST api.github.com/repos/team/app/branches/main/rename = hold hold hold
        POST lab.example.com/api/v3/repos/team/lab/issues = refuse refuse pass
        POST git.example.com/api/v3/repos/group/tool/issues = pass pass pass
        POST git.example.com/api/v3/repos/team/app/issues = refuse refuse pass";
    let (open, limited) = (forge(None), forge(Some("agent/*")));
    for (request, expected) in table.lines().map(|line| line.trim().split_once(" = ").unwrap()) {
        let verdicts = [(&open, true), (&limited, true), (&limited, false)]
            .map(|(forge, wants_login)| verdict(forge, &read(forge, request, ""), wants_login));
        assert_eq!(verdicts.join(" "), expected, "{request}");
    }
}

#[test]
fn a_query_must_start_in_a_remote_and_stay_there() {
    let forge = forge(None);
    let verdict = |query: &str| {
        let reading = graphql(&forge, &query.replace("APP", APP), &json!({"name": "other"}));
        verdict(&forge, &reading, true)
    };
    for query in [
        "{ viewer { login } APP { ...R parent { ...R } } } \
            fragment R on Repository { id owner { login } defaultBranchRef { name } }",
        "{ APP { pullRequest(number: 1) { body reviews { nodes { body author { login } } } } } }",
        "{ APP { issue(number: 1) { timelineItems { nodes { commit { oid } ... { body } } } } } }",
        r#"{ __type(name: "PullRequest") { fields { name } } }"#,
        r#"{ search(type: ISSUE, query: "( a ) repo:team/app") { nodes { ... on Issue { body } } } }"#,
    ] {
        assert_eq!(verdict(query), "pass", "{query}");
    }
    for query in [
        r#"query($name: String = "app") { repository(owner: "team", name: $name) { id } }"#,
        r#"{ APP { owner { repository(name: "other") { id } } } }"#,
        "{ APP { parent { object(expression: \"HEAD:a\") { id } } } }",
        "{ APP { pullRequest(number: 1) { closingIssuesReferences { nodes { body } } } } }",
        "{ APP { issue(number: 1) { a: timelineItems { nodes { commit { tree { oid } } } } } } }",
        "{ APP { tempCloneToken } }",
        "{ APP { ... on A { x: issue { id } } ... on B { x: parent { id } } } }",
        "{ repository: viewer { repositories { nodes { name } } } }",
        "query A { APP { id } } query B { viewer { gists { nodes { name } } } }",
        r#"{ search(type: ISSUE, query: "key") { issueCount } }"#,
        r#"{ node(id: "R_other") { id } }"#,
        "{ ...A } fragment A on Query { ...A ...A }",
        "{ APP { id }",
        "{ APP { id #\r name\n } }",
        "{ APP { ref(name: \"\"\"\n a\n\u{a0}b\"\"\") { id } } }",
    ] {
        assert_eq!(verdict(query), "refuse", "{query}");
    }
    let twice = r#"{"query": "{ viewer { gists { totalCount } } }", "query": "{ __typename }"}"#;
    assert!(read(&forge, "POST api.github.com/graphql", twice).outside.is_some());
}

#[test]
fn a_mutation_may_name_only_an_id_that_came_from_inside_a_remote() {
    let forge = forge(Some("agent/*"));
    let query = format!(
        "{{ r: {APP} {{ id parent {{ id }} issues {{ nodes {{ key: id id: body }} }} }} }}"
    );
    let issues = json!({"nodes": [{"key": "I_1", "id": "R_planted"}]});
    let reply =
        json!({"data": {"r": {"id": "R_app", "parent": {"id": "R_parent"}, "issues": issues}}});
    forge.note_reply(&graphql(&forge, &query, &Value::Null).id_paths, reply.to_string().as_bytes());
    for query in [
        r#"{ r: repository(owner: "team", name: "other") { id } }"#,
        "mutation { r: cloneTemplateRepository(input: {}) { id } }",
    ] {
        let reply = br#"{"data": {"r": {"id": "R_planted"}}}"#;
        forge.note_reply(&graphql(&forge, query, &Value::Null).id_paths, reply);
    }
    for (mutation, input, expected) in [
        ("createPullRequest", json!({"repositoryId": "R_app"}), "pass"),
        ("addComment", json!({"subjectId": "I_1"}), "pass"),
        ("createPullRequest", json!({"repositoryId": "R_parent"}), "refuse"),
        ("createIssue", json!({"repositoryId": "R_planted"}), "refuse"),
        ("createIssue", json!({"id": "I_1", "repositoryId": "R_parent"}), "refuse"),
        ("createIssue", json!({}), "refuse"),
        ("mergePullRequest", json!({"pullRequestId": "I_1"}), "hold"),
        ("updateRefs", json!({"repositoryId": "R_app"}), "hold"),
        ("archiveRepository", json!({"repositoryId": "R_app"}), "hold"),
        ("archiveRepository", json!({"repositoryId": "R_parent"}), "refuse"),
        ("deleteRef", json!({"refId": "REF_other"}), "refuse"),
        ("createDiscussion", json!({}), "hold"),
    ] {
        let query =
            format!("mutation($in: I!) {{ a: {mutation}(input: $in) {{ subject {{ id }} }} }}");
        let reading = graphql(&forge, &query, &json!({"in": input}));
        assert_eq!(verdict(&forge, &reading, true), expected, "{mutation} {input}");
    }
}

#[test]
fn only_a_remotes_own_pages_are_renamed() {
    let link = |place: &str| {
        format!("<https://api.github.com/{place}/tags?page=2>; rel=\"next\", ").repeat(2)
    };
    let named = |path, place| forge(None).named_link("api.github.com", path, &link(place));
    assert_eq!(named("/repos/team/app/tags", "repositories/7"), Some(link("repos/team/app")));
    assert_eq!(named("/repos/team/other/tags", "repositories/8"), None);
    let deeper = "repos/team/app/repositories/7";
    assert_eq!(named("/repos/team/app/tags", deeper), Some(link(deeper)));
}

#[test]
fn the_api_is_not_relayed_unread_while_pushes_are_limited() {
    let api = Host::parse("api.github.com").unwrap();
    assert!(forge(Some("agent/*")).must_read((&api, 443)) && !forge(None).must_read((&api, 443)));
}

#[test]
fn a_pushs_refs_are_found_wherever_a_server_finds_them() {
    let packets = |lines: &[&str]| {
        String::from_iter(lines.iter().map(|line| format!("{:04x}{line}", line.len() + 4))) + "0000"
    };
    let names = |body: &str| {
        let list = CommandList::read(body.as_bytes());
        assert!(list.has_ended && !list.is_malformed, "{list:?}");
        Vec::from_iter(list.updates.into_iter().map(|update| update.name))
    };
    let ids = format!("{} {}", "a".repeat(40), "B".repeat(40));
    let (first, second) = (format!("{ids} refs/a\0caps"), format!("{ids} refs/b\n"));
    let plain = packets(&["shallow 1", &first, &second]);
    assert_eq!(names(&plain), ["refs/a", "refs/b"]);
    assert!(!CommandList::read(&plain.as_bytes()[..plain.len() - 1]).has_ended);

    let (head, tail) = second.split_at(30);
    let signed = ["push-cert\0caps", "pusher a\n\n", head, tail, "push-cert-end\n", &first];
    assert_eq!(names(&packets(&signed)), ["refs/b", "refs/a"]);
    assert!(CommandList::read(packets(&["a b refs/c"]).as_bytes()).is_malformed);
}

proptest::proptest! {
    #[test]
    fn no_request_causes_a_panic(
        argument in r#"("""|["\\ \n\u{a0}é{}\[\]$:#.eu01+-]){0,16}"#,
        push in "(000[0-9a-f]|push-cert|PACK|[ \0é]){0,16}",
    ) {
        graphql(&forge(None), &format!("{{ search(query: {argument}) {{ id }} }}"), &Value::Null);
        rest::is_bounded_search(&argument, &[]);
        CommandList::read(push.as_bytes());
    }
}
