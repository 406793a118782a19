//! Finds who starts a run, and where.

use intutic_dlp::Scanner;
use intutic_evidence::event::Origin;
use nix::unistd::{Uid, User, gethostname, getuid};

use crate::git::Repository;

/// The most bytes of each value.
const VALUE_BYTES: usize = 512;

/// For each CI system, a variable that it always sets, and how its variables name a job.
const CI_JOBS: [(&str, &str); 14] = [
    ("GITHUB_ACTIONS", "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}"),
    ("GITLAB_CI", "{CI_JOB_URL}"),
    ("BUILDKITE", "{BUILDKITE_BUILD_URL}"),
    ("CIRCLECI", "{CIRCLE_BUILD_URL}"),
    ("JENKINS_HOME", "{BUILD_URL}"),
    ("JENKINS_HOME", "{BUILD_TAG}"),
    (
        "TF_BUILD",
        "{SYSTEM_COLLECTIONURI}{SYSTEM_TEAMPROJECT}/_build/results?buildId={BUILD_BUILDID}",
    ),
    (
        "BITBUCKET_BUILD_NUMBER",
        "{BITBUCKET_GIT_HTTP_ORIGIN}/pipelines/results/{BITBUCKET_BUILD_NUMBER}",
    ),
    ("TRAVIS", "{TRAVIS_JOB_WEB_URL}"),
    ("CODEBUILD_BUILD_ID", "{CODEBUILD_BUILD_ID}"),
    ("TEAMCITY_VERSION", "{TEAMCITY_BUILDCONF_NAME} #{BUILD_NUMBER}"),
    ("DRONE", "{DRONE_BUILD_LINK}"),
    ("CI", "{CI_PIPELINE_URL}"),
    ("CI", "{BUILD_URL}"),
];

/// A CI system checks out a commit, and names its branch in one of these.
const CI_BRANCHES: [&str; 13] = [
    "GITHUB_HEAD_REF",
    "GITHUB_REF_NAME",
    "CI_COMMIT_REF_NAME",
    "BUILDKITE_BRANCH",
    "CIRCLE_BRANCH",
    "CHANGE_BRANCH",
    "BRANCH_NAME",
    "SYSTEM_PULLREQUEST_SOURCEBRANCH",
    "BUILD_SOURCEBRANCH",
    "BITBUCKET_BRANCH",
    "TRAVIS_PULL_REQUEST_BRANCH",
    "TRAVIS_BRANCH",
    "DRONE_SOURCE_BRANCH",
];

pub(super) fn find(repository: Option<&Repository>, scanner: &Scanner) -> Origin {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let scrub = |text: String| scanner.scrub_and_cut(&text, VALUE_BYTES);
    let ci_job = ci_job(variable);
    let ci_branch = || {
        let name = CI_BRANCHES.into_iter().find_map(variable).filter(|_| ci_job.is_some())?;
        Some(name.trim_start_matches("refs/heads/").to_owned())
    };
    Origin {
        user: Some(user(variable)),
        machine: gethostname().ok().map(|name| name.to_string_lossy().into_owned()),
        git_remote: repository.and_then(Repository::remote_name).map(scrub),
        git_branch: repository.and_then(|own| own.branch().or_else(ci_branch)).map(scrub),
        ci_job: ci_job.map(scrub),
    }
}

/// The login name of the person who is behind the run, even through sudo.
fn user(variable: impl Fn(&str) -> Option<String>) -> String {
    // Anyone can set sudo's variables, so they count only for root, or if the kernel agrees.
    let is_true = |uid: &String| {
        getuid().is_root()
            || std::fs::read_to_string("/proc/self/loginuid").is_ok_and(|login| login == *uid)
    };
    let (uid, named) = match variable("SUDO_UID").filter(is_true).and_then(|uid| uid.parse().ok()) {
        Some(uid) => (Uid::from_raw(uid), "SUDO_USER"),
        None => (getuid(), "LOGNAME"),
    };
    // A static binary cannot look up the users of a directory service.
    let listed = User::from_uid(uid).ok().flatten().map(|user| user.name);
    listed.or_else(|| variable(named)).unwrap_or_else(|| format!("uid {uid}"))
}

fn ci_job(variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let fill = |template: &str| {
        let piece = |piece: &str| match piece.split_once('}') {
            Some((name, text)) => Some(variable(name)? + text),
            None => Some(piece.to_owned()),
        };
        template.split('{').map(piece).collect()
    };
    let mut systems = CI_JOBS.into_iter().filter(|(sign, _)| variable(sign).is_some());
    systems.find_map(|(_, template)| fill(template))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_job_is_named_by_the_variables_of_its_ci_system() {
        for (variables, job) in [
            (
                "GITHUB_ACTIONS=true GITHUB_SERVER_URL=https://git.example.com \
                 GITHUB_REPOSITORY=team/app GITHUB_RUN_ID=7 CI=true",
                Some("https://git.example.com/team/app/actions/runs/7"),
            ),
            (
                "GITLAB_CI=true CI=true CI_PIPELINE_URL=x CI_JOB_URL=https://example.com/-/jobs/8",
                Some("https://example.com/-/jobs/8"),
            ),
            ("JENKINS_HOME=/var/jenkins BUILD_TAG=jenkins-app-9", Some("jenkins-app-9")),
            ("BUILD_URL=https://example.com/9", None),
            ("CI=true", None),
        ] {
            let variable = |name: &str| {
                let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
                Some(pairs.find(|pair| pair.0 == name)?.1.to_owned())
            };
            assert_eq!(super::ci_job(variable).as_deref(), job);
        }
    }
}
