//! `--device`, with nodes that the tests make for the kernel's zero device.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use intutic_tests::{Process, TestNet};
use nix::mount::{MsFlags, mount};
use serde_json::json;

fn use_device(path: &str) -> String {
    format!("echo in >>{path} && head -c 3 {path} | wc -c")
}

/// The network's `/dev/shm` and `/run` are its own, and devices work there.
fn make_nodes(net: &TestNet) {
    mount(Some("tmpfs"), "/dev/shm", Some("tmpfs"), MsFlags::empty(), None::<&str>).unwrap();
    net.on_host(
        "mkdir /dev/shm/dri; cd /dev/shm; touch dri/file; ln -s gpu0 first
        for node in gpu0 gpu1 other dri/render /run/card /etc/card; do mknod -m 660 $node c 1 5; done",
    );
}

#[test]
fn a_granted_device_works_and_is_on_the_record() {
    TestNet::run(|net| {
        make_nodes(net);
        let closed = ["test -e /dev/shm/gpu0", "head -c 1 /etc/card"];
        let (_, results) = net.sandbox_lines(&[], "inspected", &closed);
        assert!(results.iter().all(|result| !result.status.success()));

        let granted = ["first", "gpu0", "dri/render"].map(|name| format!("/dev/shm/{name}"));
        let mut lines = Vec::from_iter(granted.iter().map(|path| use_device(path)));
        lines.extend(
            [&use_device("/etc/card"), "chmod 666 /dev/shm/gpu0", "cd /dev/shm; echo * dri/*"]
                .map(String::from),
        );
        let flags = ["/dev/shm/first", "/dev/shm/dri", "/etc/card"].map(|own| ["--device", own]);
        let (run, results) = net.sandbox_lines(flags.as_flattened(), "degraded", &lines);
        results[..4].iter().for_each(|result| assert_eq!(result.stdout, "3\n", "{result}"));
        assert!(results[4].stderr.contains("Read-only"), "{}", results[4]);
        assert_eq!(fs::metadata("/dev/shm/gpu0").unwrap().permissions().mode() & 0o777, 0o660);
        assert_eq!(results[5].stdout, "dri first gpu0 dri/render\n");

        let reasons = ["/dev/shm/dri/render", "/dev/shm/gpu0", "/etc/card"]
            .map(|node| format!("the device {node} was granted"));
        assert_eq!(run.predicate()["reasons"], json!(reasons));
        assert!(reasons.iter().all(|reason| run.stderr.contains(reason)), "{run}");
        run.verify(&[]).assert_exit(1);
    });
}

#[test]
fn a_policy_grants_devices_only_once_it_is_trusted() {
    TestNet::run(|net| {
        make_nodes(net);
        net.write(".intutic/policy.toml", "[files]\ndevices = ['/dev/shm/gpu*', '/run/none*']");
        let lines = ["ls /dev/shm"];
        let (run, results) = net.sandbox_lines(&[], "inspected", &lines);
        assert!(results[0].stdout.is_empty() && run.stderr.contains("/dev/shm/gpu*"), "{run}");

        Process::run(net.intutic().arg("trust")).assert_exit(0);
        let (run, results) = net.sandbox_lines(&[], "degraded", &lines);
        assert_eq!(results[0].stdout, "gpu0\ngpu1\n");
        assert!(run.stderr.contains("/run/none* has no device that you can open"), "{run}");
    });
}

#[test]
fn what_is_not_a_device_stops_the_run_with_the_cause() {
    TestNet::run(|net| {
        make_nodes(net);
        net.on_host("ln -s /run/card link");
        for (path, cause) in [
            ("/run/missing", "No such file"),
            ("/dev/shm/dri/file", "it is not a device"),
            ("/dev", "name the devices in /dev"),
            ("link", "which an agent could have made; name /run/card"),
        ] {
            let run = net.sandbox(&["--device", path], &["true"]);
            run.assert_exit(125);
            assert!(run.stderr.contains(cause), "{run}");
        }
    });
}
