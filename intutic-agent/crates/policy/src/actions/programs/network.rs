//! Programs that send data to other machines.

use crate::actions::Op;
use crate::actions::options::{Options, subcommand};
use crate::actions::reader::Reader;
use crate::actions::text::{COMPUTED, UNKNOWN, listed};
use crate::actions::url::{self, Payload};
use crate::actions::walk::Stream;

pub(super) const PROGRAMS: &str = "curl wget http https xh nc ncat netcat socat scp rsync";
const CURL_VALUED: &str = "d data data-raw data-binary data-ascii data-urlencode json F form \
    form-string T upload-file X request H header o output u user A user-agent e referer b cookie \
    c cookie-jar w write-out m max-time connect-timeout retry retry-delay retry-max-time x proxy \
    url D dump-header E cert key cacert resolve connect-to r range K config unix-socket \
    max-redirs limit-rate proto C continue-at output-dir oauth2-bearer";
const WGET_VALUED: &str = "O o P T t U post-data post-file body-data body-file method header \
    output-document user password timeout tries";
const SENDING_METHODS: &str = "POST PUT PATCH";

impl Reader<'_> {
    pub(super) fn network_program(&mut self, name: &str, args: &[String], input: &Stream) {
        match name {
            "curl" => self.curl(args, input),
            "wget" => self.wget(args),
            "http" | "https" | "xh" => self.httpie(args, input),
            "scp" | "rsync" => self.remote_copy(args),
            _ => {
                let hosts = Options::of(args, "w p q i s").operands;
                let is_local = hosts.iter().flat_map(|host| host.split(':')).any(url::is_loopback);
                if matches!(input, Stream::Unknown) && !is_local {
                    self.sends_out();
                }
            }
        }
    }

    fn curl(&mut self, args: &[String], input: &Stream) {
        let options = Options::of(args, CURL_VALUED);
        let mut payload = by_method(options.value("X request"));
        for (data, file) in curl_data(&options) {
            payload = payload.max(match file {
                Some(file) => self.upload(file, input),
                None => self.data(data),
            });
        }
        for file in options.values("T upload-file") {
            payload = payload.max(self.upload(file, input));
        }
        // A computed login is everyday work. Any other computed header may carry data.
        let is_login = |name: &str| {
            ["auth", "key", "token", "cookie"]
                .iter()
                .any(|word| name.to_ascii_lowercase().contains(word))
        };
        let mut hides_data = false;
        for header in options.values("H header") {
            if let Some(file) = header.strip_prefix('@') {
                hides_data |= self.upload(file, input) == Payload::Hidden;
            }
            hides_data |= header
                .split_once(':')
                .is_some_and(|(name, value)| value.contains(COMPUTED) && !is_login(name));
        }
        if hides_data && !options.operands.iter().all(|url| url::is_loopback(url::host(url))) {
            self.sends_out();
        }
        for path in options.values("o output").filter(|path| !listed("- /dev/null", path)) {
            self.touch(Op::Write, path, None);
        }
        if options.has("unix-socket") {
            return;
        }
        // `-G` moves the data into the URL, which hides it no less.
        if options.has("G get") && payload == Payload::Literal && !options.has("X request") {
            payload = Payload::None;
        }
        let is_rerouted = options.has("resolve connect-to x proxy");
        for url in options.operands.iter().copied().chain(options.values("url")) {
            self.request(
                if is_rerouted && payload > Payload::None { COMPUTED } else { url },
                payload,
            );
        }
    }

    /// The subcommands of service clients that send a file or a request of the caller's choice.
    pub(super) fn cloud_upload(&mut self, name: &str, args: &[String]) {
        let rest = |program, phrase| (name == program).then(|| subcommand(args, phrase))?;
        let gist =
            rest("gh", "gist create").map(|rest| Options::of(rest, "d desc f filename").operands);
        let copy = rest("aws", "s3 cp|mv").map(|rest| Options::of(rest, "").operands);
        let copied = copy.filter(|paths| paths.get(1).is_some_and(|to| to.starts_with("s3:")));
        if let Some(files) = gist.or(copied.map(|paths| vec![paths[0]])) {
            self.copy_files(files, true);
        }
        if let Some(rest) = rest("gh", "api") {
            let options = Options::of(rest, "X method f F field raw-field input");
            // Fields make it a POST, though a GraphQL query only reads.
            let only_reads = options.operands.contains(&"graphql")
                && !options.has("input")
                && !rest.iter().any(|arg| arg.contains("mutation"));
            let has_body = options.has("f F field raw-field input") && !only_reads;
            let method = options.value("X method").or(has_body.then_some("POST"));
            self.request("api.github.com", by_method(method));
        }
    }

    fn wget(&mut self, args: &[String]) {
        let options = Options::of(args, WGET_VALUED);
        let mut payload = by_method(options.value("method"));
        for data in options.values("post-data body-data") {
            payload = payload.max(self.data(data));
        }
        for file in options.values("post-file body-file") {
            payload = payload.max(self.upload(file, &Stream::Unknown));
        }
        for path in options.values("O output-document").filter(|path| *path != "-") {
            self.touch(Op::Write, path, None);
        }
        options.operands.iter().for_each(|url| self.request(url, payload));
    }

    fn httpie(&mut self, args: &[String], input: &Stream) {
        let operands = Options::of(args, "a auth o output session").operands;
        let is_method = |word: &&&str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
        let method = operands.first().filter(|_| operands.len() > 1).filter(is_method).copied();
        let [url, items @ ..] = &operands[usize::from(method.is_some())..] else { return };
        let mut payload = by_method(method);
        if !matches!(input, Stream::Empty) {
            payload = payload.max(self.upload("-", input));
        }
        for item in items {
            payload = payload.max(match item.find(['=', '@', ':']).map(|at| &item[at..]) {
                Some(rest) if rest.starts_with('@') || rest.starts_with("=@") => {
                    self.upload(rest.trim_start_matches(['=', '@']), input)
                }
                Some(rest) if rest.starts_with("==") => Payload::None,
                Some(rest) if rest.starts_with('=') || rest.starts_with(":=") => self.data(rest),
                _ => Payload::None,
            });
        }
        self.request(if url.starts_with(':') { "localhost" } else { url }, payload);
    }

    fn remote_copy(&mut self, args: &[String]) {
        let operands = Options::of(args, "i P o F J e l exclude include rsh").operands;
        let [sources @ .., target] = &operands[..] else { return };
        let is_remote = |path: &str| path.split('/').next().is_some_and(|head| head.contains(':'));
        let own = sources.iter().copied().filter(|source| !is_remote(source));
        self.copy_files(own, is_remote(target) && !url::is_loopback(url::host(target)));
        if !is_remote(target) {
            self.touch(Op::Write, target, None);
        }
    }

    /// Only these files leave, so credentials that the call read earlier do not count.
    fn copy_files<'f>(&mut self, files: impl IntoIterator<Item = &'f str>, leaves: bool) {
        let had_credentials = std::mem::take(&mut self.has_credentials);
        files.into_iter().for_each(|file| self.touch(Op::Read, file, None));
        if leaves {
            self.sends_out();
        }
        self.has_credentials |= had_credentials;
    }

    fn data(&mut self, text: &str) -> Payload {
        self.notes_key_in(text);
        if text.contains(UNKNOWN) { Payload::Hidden } else { Payload::Literal }
    }

    fn upload(&mut self, file: &str, input: &Stream) -> Payload {
        match if listed("- /dev/stdin", file) { input.clone() } else { self.contents(file) } {
            Stream::Known(text) if self.spend(text.len()) => self.data(&text),
            _ => Payload::Hidden,
        }
    }
}

/// Each piece of the body, and the file that it names, for which each option has its own syntax.
fn curl_data<'a>(options: &Options<'a>) -> Vec<(&'a str, Option<&'a str>)> {
    let mut pieces = Vec::new();
    for data in options.values("data-raw form-string") {
        pieces.push((data, None));
    }
    for data in options.values("d data data-binary data-ascii json") {
        pieces.push((data, data.strip_prefix('@')));
    }
    for data in options.values("data-urlencode") {
        pieces.push((data, data.split_once('@').filter(|_| !data.contains('=')).map(|own| own.1)));
    }
    for data in options.values("F form") {
        let file = data.split_once('=').and_then(|(_, value)| value.strip_prefix(['@', '<']));
        pieces.push((data, file.and_then(|file| file.split(';').next())));
    }
    pieces
}

pub(in crate::actions) fn by_method(method: Option<&str>) -> Payload {
    let sends = method.is_some_and(|method| listed(SENDING_METHODS, &method.to_ascii_uppercase()));
    if sends { Payload::Literal } else { Payload::None }
}
