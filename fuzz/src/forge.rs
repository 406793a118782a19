//! Requests to a git host.

use http::Uri;
use intutic_egress::Host;
use intutic_forge::push::CommandList;
use intutic_forge::{BranchRules, Forge, Ruling, Service};

/// The first line is a method and a URL, the second a body, and the third a reply or a `link`.
pub(crate) fn request(input: &[u8]) {
    CommandList::read(input);
    let mut lines = input.splitn(3, |byte| *byte == b'\n');
    let [head, body, reply] = [(); 3].map(|()| lines.next().unwrap_or_default());
    let head = String::from_utf8_lossy(head);
    let Some((method, Ok(url))) = head.split_once(' ').map(|(own, url)| (own, url.parse::<Uri>()))
    else {
        return;
    };
    let Some(host) = url.host().and_then(Host::parse) else { return };
    let ruling = |forge: &Forge| {
        let reading = forge.read((&host, 443), &[method], &url, Some(body));
        forge.note_reply(&reading.id_paths, reply);
        forge.named_link(&host.to_string(), url.path(), &String::from_utf8_lossy(reply));
        reading.ruling(true, &forge.branches)
    };
    ruling(&forge_of("app"));

    // The request cannot name a repository whose name is longer than itself. It may then use the
    // login only to read, as when a client asks who it is.
    let unnamed = forge_of(&"x".repeat(input.len()));
    let may_only_read = matches!(method, "GET" | "HEAD")
        || unnamed.service((&host, 443), url.path()) == Some(Service::GraphQl);
    assert!(ruling(&unnamed) != Ruling::Pass || may_only_read);
}

fn forge_of(name: &str) -> Forge {
    let remote = format!("https://git.example.com/team/{name}").parse().expect("a valid remote");
    Forge::new(vec![remote], |_| true, BranchRules::default(), Vec::new())
}
