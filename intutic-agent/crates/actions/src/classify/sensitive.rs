//! Recognises sensitive paths and names. It compares whole names and words, never substrings.

use intutic_wire::words::listed;

use crate::reading::manifest::Risk;
use crate::text::words;

const SAMPLE: &str = "example examples sample template tmpl tpl dist default defaults schema";
const SETTINGS: &str = "json yml yaml toml ini cfg conf txt xml csv properties env enc db tfvars";
const RECORDS: &str = "csv tsv json jsonl ndjson xls xlsx ods parquet avro db sqlite sqlite3 \
    dump bak dat txt xml";
const TEST_FOLDERS: &str = "test tests testdata fixtures __fixtures__ __tests__ spec mocks \
    node_modules site-packages locales i18n";
const SYSTEM_FOLDERS: &str = "/bin /boot /dev /etc /home /lib /lib32 /lib64 /opt /proc /root /run \
    /sbin /srv /sys /usr /var /usr/bin /usr/sbin /usr/lib /usr/lib64 /usr/local /usr/share \
    /var/lib /Applications /Library /System /Users";

pub(crate) fn risks(path: &str) -> Vec<Risk> {
    let path = path.to_ascii_lowercase();
    let file = File::at(&path);
    let tags = [
        (Risk::SecretPath, file.is_secret()),
        (Risk::PiiPath, file.is_personal()),
        (Risk::CiPath, file.is_ci()),
        (Risk::InfraPath, file.is_infrastructure()),
        (Risk::VcsPath, file.is_or_is_in(".git .hg .svn .gitmodules")),
    ];
    tags.into_iter().filter_map(|(risk, applies)| applies.then_some(risk)).collect()
}

struct File<'a> {
    folders: &'a str,
    name: &'a str,
}

impl<'a> File<'a> {
    /// `path` must be in lower case.
    fn at(path: &'a str) -> Self {
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
        Self { folders, name: name.trim_end_matches('*') }
    }

    fn is_secret(&self) -> bool {
        let Self { name, folders } = *self;
        let extension = extension(self.name);
        if extension == "md" || is_public_ssh_file(name) {
            return false;
        }
        let is_settings = extension.is_empty() || listed(SETTINGS, extension);
        let stem = name.trim_start_matches('.').split('.').next().unwrap_or(name);
        let is_public = || {
            self.is_named("cacert ca cert certificate bundle chain fullchain public pub pubkey")
                && !self.is_named("key private")
                || folders.ends_with("ssl/certs")
        };
        let has_secret_name =
            listed(".env .envrc .netrc _netrc .pgpass .pypirc .git-credentials .vault-token", name)
                || name.starts_with(".env.") && !listed("js ts py", extension)
                || listed("env p12 pfx jks kubeconfig", extension)
                || listed("pem key", extension) && !is_public() && !self.is_in(TEST_FOLDERS)
                || ["id_rsa", "id_ed25519", "id_ecdsa", "id_dsa"]
                    .iter()
                    .any(|id| name.starts_with(id))
                || self.is_or_is_in(".aws .ssh .gnupg") && !listed("config authorized_keys", name)
                || is_settings
                    && (stem.ends_with("credentials") || stem.starts_with("kubeconfig"))
                    && (!extension.is_empty() || !self.is_in("src lib pkg internal crates"))
                || listed(SETTINGS, extension)
                    && stem.ends_with("secrets")
                    && !self.is_in("workflows templates")
                || listed("json", extension) && name.replace('_', "-").contains("service-account")
                || name == ".npmrc" && folders.starts_with('/')
                || folders.ends_with(".codex") && name == "auth.json"
                || folders.ends_with(".config/gh") && name == "hosts.yml"
                || folders.ends_with(".kube") && name == "config"
                || folders.ends_with(".docker") && name == "config.json"
                || folders.starts_with("/proc/") && name == "environ"
                || folders.starts_with("/run/secrets")
                || folders.starts_with("/var/run/secrets")
                || folders == "/etc" && name == "shadow";
        has_secret_name && !is_sample(name)
    }

    /// Whether the file holds records about people, as opposed to code that handles such records.
    fn is_personal(&self) -> bool {
        let unpacked = self.name.trim_end_matches(".gz").trim_end_matches(".zip");
        let extension = extension(unpacked);
        let is_table = listed("csv tsv xls xlsx parquet", extension);
        let holds_records = listed(RECORDS, extension)
            || extension == "sql" && self.is_named("dump export backup data");
        if !holds_records {
            return false;
        }
        // Layouts, mappings and translations can have `customer` in their names too.
        let may_be_code = listed("json xml txt", extension)
            && !self.is_named("customers pii gdpr payroll data export dump list records");
        let is_about_people = names_people(self.name) && !may_be_code
            || is_table
                && (self.is_named("users")
                    || self.folders.split('/').rev().take(2).any(names_people));
        is_about_people && !is_sample(self.name) && !self.is_in(TEST_FOLDERS)
    }

    fn is_ci(&self) -> bool {
        self.folders.contains(".github/workflows")
            || self.folders.contains(".github/actions")
            || self.is_or_is_in(
                ".ci .circleci .buildkite .gitlab-ci.yml .travis.yml .drone.yml jenkinsfile \
                 azure-pipelines.yml bitbucket-pipelines.yml cloudbuild.yaml",
            )
    }

    fn is_infrastructure(&self) -> bool {
        listed("tf tfvars tfstate", extension(self.name))
            || self.name.starts_with("dockerfile")
            || self.name.starts_with("docker-compose")
            || self.is_or_is_in(
                "terraform k8s kubernetes helm ansible infra infrastructure deploy compose.yml \
                 compose.yaml chart.yaml kustomization.yaml serverless.yml fly.toml",
            )
    }

    fn is_named(&self, list: &str) -> bool {
        words(self.name).any(|word| listed(list, word))
    }

    fn is_in(&self, list: &str) -> bool {
        self.folders.split('/').any(|folder| listed(list, folder))
    }

    fn is_or_is_in(&self, list: &str) -> bool {
        listed(list, self.name) || self.is_in(list)
    }
}

/// Whether a file's name, in lower case, marks it as an example of the real file.
pub fn is_sample(name: &str) -> bool {
    words(name).any(|word| listed(SAMPLE, word))
}

/// Whether a file of this name is public, though it is kept with SSH keys.
pub fn is_public_ssh_file(name: &str) -> bool {
    extension(name) == "pub" || name.starts_with("known_hosts")
}

/// Whether the name of a database or a table, in lower case, marks it as a throwaway one.
pub(crate) fn names_scratch(name: &str) -> bool {
    words(name).any(|word| listed("test tests testdb tmp temp scratch", word))
}

fn extension(name: &str) -> &str {
    name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).map_or("", |parts| parts.1)
}

/// Whether the name of a file or table, in lower case, says that it is about people.
pub(crate) fn names_people(name: &str) -> bool {
    words(name).any(|word| listed("customer customers pii personal gdpr payroll", word))
}

/// Whether an environment variable holds the key to a model provider or to AWS.
pub(crate) fn is_credential_variable(name: &str) -> bool {
    ["ANTHROPIC_", "OPENAI_", "AWS_", "GEMINI_"].iter().any(|owner| name.starts_with(owner))
        && words(name).any(|word| listed("KEY SECRET TOKEN", word))
}

pub(crate) fn is_system_folder(absolute: &str) -> bool {
    let is_home =
        absolute.rsplit_once('/').is_some_and(|(parent, _)| listed("/home /Users", parent));
    absolute == "/" || is_home || listed(SYSTEM_FOLDERS, absolute)
}

pub(crate) fn is_disk(absolute: &str) -> bool {
    let kinds =
        ["sd", "hd", "vd", "xvd", "nvme", "mmcblk", "disk", "rdisk", "mapper/", "md", "dm-"];
    absolute.strip_prefix("/dev/").is_some_and(|name| kinds.iter().any(|k| name.starts_with(k)))
}

/// Whether the file at `path` holds secrets, judging by its name.
pub fn is_secret_path(path: &str) -> bool {
    File::at(&path.to_ascii_lowercase()).is_secret()
}
