//! Bodies flow as they come, arrive whole, and never seem whole when they are not.

use std::fs;

use http::Response;
use http_body_util::BodyExt;
use intutic_tests::{PROVIDER_HOST, TestNet, body, named_event, wait_until};
use serde_json::json;

use crate::support::{
    ALLOW_ALL, LEGS, MESSAGES, both_hosts, canned_host, echo_hosts, failed, logged, ok, prompt,
};

#[test]
fn each_line_comes_back_before_the_next_is_sent() {
    TestNet::run(|net| {
        echo_hosts(net);
        let lines = LEGS.map(|leg| format!("probe http {leg}/ --line one --line two --line three"));
        let (_, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);
        assert_eq!(Vec::from_iter(probes.iter().map(ok)), ["one\ntwo\nthree\n"; 5]);
    });
}

#[test]
fn large_bodies_arrive_whole() {
    TestNet::run(|net| {
        let hosts = echo_hosts(net);
        // Past the size that is held whole and past every h2 window. No two lines are alike.
        let text: String = (0..150_000).map(|n| format!("this is line {n:x}.\n")).collect();
        net.write("large", &text);
        let lines = LEGS.map(|leg| format!("probe http {leg}/ --body-file large"));
        let (_, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        assert!(probes.iter().all(|probe| ok(probe) == text));
        let requests = hosts.map(|host| host.requests()).concat();
        assert_eq!(requests.len(), 5);
        for request in requests {
            assert!(request.complete && request.body == text.as_bytes());
            assert_eq!(request.header("content-length"), Some(text.len().to_string().as_str()));
        }
    });
}

#[test]
fn a_cut_response_is_never_a_clean_end() {
    TestNet::run(|net| {
        // The second line proves that the client has the first, and then the host breaks off.
        both_hosts(net, |mut request| async move {
            let (mut sender, body) = body::channel();
            tokio::spawn(async move {
                sender.send(request.frame().await.unwrap().unwrap()).await.unwrap();
                request.frame().await;
                sender.abort("cut".into());
            });
            Response::new(body)
        });
        let short = "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\none\n";
        let unended = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\none\n\r\n";
        canned_host(net, "short.example.com", short);
        canned_host(net, "unended.example.com", unended);
        let mut lines = LEGS.map(|leg| format!("probe http {leg}/ --line one --line two")).to_vec();
        lines.extend(["short", "unended"].map(|n| format!("probe http http://{n}.example.com/")));
        // With no framing of its own, HTTP/1.0 can tell a cut only by a reset.
        lines.push("probe tcp unended.example.com:80 --send 'GET / HTTP/1.0\r\n\r\n'".to_owned());
        let (run, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        for probe in &probes[..7] {
            failed(probe, "the body broke off");
            assert!(probe.stdout.ends_with("\n\none\n"), "{probe}");
        }
        failed(&probes[7], "reset");
        let errors = logged(&run, "http", "error");
        let cuts = errors.iter().filter(|error| error.to_string().contains("response was cut"));
        assert_eq!(cuts.count(), 8, "{errors:?}");
    });
}

#[test]
fn a_cut_upload_is_never_a_clean_end() {
    TestNet::run(|net| {
        let hosts = echo_hosts(net);
        let lines = ["h1", "h2"].map(|name| {
            let head = format!("POST / HTTP/1.1\r\nhost: {name}.example.com\r\ntransfer-encoding: chunked");
            format!("probe tcp {name}.example.com:443 --tls --send '{head}\r\n\r\n4\r\none\n\r\n' --then '' --half-close")
        });
        let (run, _) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        for host in hosts {
            let [request] = host.requests().try_into().unwrap();
            assert!(!request.complete, "{request:?}");
        }
        assert_eq!(logged(&run, "http", "refusal/rule"), vec![json!(["request.http"]); 2]);
    });
}

#[test]
fn a_models_text_reaches_the_agent_before_its_reply_ends() {
    TestNet::run(|net| {
        let events = [
            json!({ "type": "message_start", "message": { "model": "m", "content": [] } }),
            json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
            json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": "Early words. " } }),
        ];
        let opening = events.each_ref().map(named_event);
        let (opening, output) = (opening.concat(), net.workspace().join("lines/0.out"));
        net.host(PROVIDER_HOST).serve(move |_| {
            let (mut sender, body) = body::channel();
            sender.try_send(hyper::body::Frame::data(opening.clone().into())).unwrap();
            let output = output.clone();
            // It then ends in good order for HTTP, and too early for a message.
            tokio::task::spawn_blocking(move || {
                let _open = sender;
                wait_until("the text", || fs::read_to_string(&output).unwrap().contains("Early"));
            });
            let response = Response::builder().header("content-type", "text/event-stream");
            async { response.body(body).unwrap() }
        });
        let line = format!("{} -d '{}'", MESSAGES, prompt("Hi."));
        let (run, probes) = net.sandbox_lines(&[], "inspected", &[line]);

        failed(&probes[0], "the body broke off");
        let (_, after) = probes[0].stdout.split_once("Early words. ").unwrap();
        assert!(after.contains("event: error\n"), "{after}");
        assert!(run.events_of("llm")[0]["error"].is_string());
    });
}
