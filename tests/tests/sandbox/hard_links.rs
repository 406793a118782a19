//! Installed files that are hard links into a store outside the workspace.

use intutic_tests::TestNet;

#[test]
fn a_package_folder_behind_a_link_is_separated_and_keeps_its_own_links() {
    TestNet::run(|net| {
        net.on_host(
            "mkdir -p web a/b/c/d; ln -s ../a/b/c/d web/node_modules; cd web/node_modules
            echo clean >~/stored; ln ~/stored shared; touch one ../source; ln one two; ln ../source local",
        );
        let agent = "cd web/node_modules; echo changed | tee shared one ../source";
        net.sandbox(&[], &["sh", "-c", agent]).assert_exit(0);
        let after = net.on_host("cd web/node_modules; cat ~/stored shared two local");
        assert_eq!(after, "clean\nchanged\nchanged\nchanged\n");
    });
}

#[test]
fn a_package_folder_that_cannot_be_separated_is_read_only() {
    TestNet::run(|net| {
        net.on_host(
            "mkdir small ../disk; mount -t tmpfs -o size=1m none ../disk
            mkdir -p ../disk/app/node_modules; mount --bind ../disk/app small; cd ../disk
            head -c 700000 /dev/zero >stored; ln stored app/node_modules/shared",
        );
        let run = net.sandbox(&[], &["sh", "-c", "echo changed >small/node_modules/shared"]);
        let left =
            net.on_host("ls -A small/node_modules; wc -c <../disk/stored; umount small ../disk");
        assert!(run.stderr.contains("failed, so it is read-only: No space"), "{run}");
        assert_eq!(left, "shared\n700000\n");
    });
}
