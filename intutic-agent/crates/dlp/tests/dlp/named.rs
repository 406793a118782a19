//! Secrets that are told by their name or their place, and code that only names one.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use intutic_dlp::Escaping;
use serde_json::json;

use crate::learned::passes;
use crate::replies::streamed;
use crate::samples::{BASE62, HEX, NO_GATEWAYS, SCANNER, found, random, redacted, secret};

/// Each pattern, a text with `§` for the secret, and the secret.
fn cases() -> Vec<(&'static str, &'static str, String)> {
    let key = |length| random(BASE62, length, 1);
    let aws = format!("{}/{}+{}", key(13), random(BASE62, 7, 2), random(BASE62, 18, 3));
    let uuid = [8, 4, 4, 4, 12].map(|length| random(HEX, length, length as u32)).join("-");
    let chosen = ["Tr0ub4", "dor!Vx9"].concat();
    vec![
        ("aws_secret_key", "aws_secret_access_key = §", aws.clone()),
        ("aws_secret_key", "export AWS_SECRET_ACCESS_KEY='§'", aws.clone()),
        ("aws_secret_key", r#"{"SecretAccessKey": "§", "a": 1}"#, aws.clone()),
        ("aws_secret_key", "aws configure set aws_secret_access_key § --profile a", aws.clone()),
        ("aws_secret_key", "Secret access key: §", aws.clone()),
        ("url_password", "https://§@git.example.com/app.git", random(HEX, 40, 1)),
        ("url_password", "https://§:x-oauth-basic@git.example.com/app.git", key(52)),
        ("named_secret", "SECRET_KEY = '§'", format!("{}$({}", key(20), random(BASE62, 20, 2))),
        ("named_secret", "SESSION_KEY=§", key(32)),
        ("azure_key", "AccountName=shop;AccountKey=§;EndpointSuffix=a", key(86) + "=="),
        ("azure_key", "SharedAccessKeyName=Root;SharedAccessKey=§", key(43) + "="),
        ("registry_token", "//packages.example.com/:_authToken=§", uuid.clone()),
        (
            "connection_password",
            "jdbc:mysql://db.example.com/a?user=app&password=§&ssl=1",
            chosen.clone(),
        ),
        (
            "connection_password",
            "jdbc:sqlserver://db.example.com;password=§;a=b",
            "blueheron".into(),
        ),
        ("connection_password", "Server=db.example.com;User Id=sa;Password=§;", chosen.clone()),
        ("url_password", "git clone https://bob:§@git.example.com/app.git", chosen.clone()),
        ("url_password", "smtp://bob@example.com:§@mail.example.com", "blueheron".into()),
        ("url_password", "https://bob:§@packages.example.com/@team/app", key(12)),
        ("url_password", "s3://id:§@bucket.example.com", aws.clone()),
        ("url_password", "https://:§@localhost/", key(30)),
        ("basic_auth", "Authorization: Basic §", STANDARD.encode(format!("bob:{chosen}"))),
        ("basic_auth", "authorization: basic §", STANDARD.encode(key(30) + ":")),
        ("basic_auth", "curl -u 'bob:§' example.com", chosen.clone()),
        ("named_secret", "MISTRAL_API_KEY=§", key(32)),
        ("named_secret", "DATADOG_KEY: §", random(HEX, 32, 1)),
        ("named_secret", "aws_session_token = §", key(400) + "/+=="),
        ("named_secret", "APP_KEY=base64:§", key(43) + "="),
        ("named_secret", "const apiKey = \"§\";", uuid),
        ("named_secret", "const API_TOKEN: &str = \"§\";", key(24)),
        ("named_secret", "config['client_secret'] = '§'", format!("a1B8Q~{}", key(34))),
        ("named_secret", "  secret_key_base: §", random(HEX, 128, 1)),
        ("named_secret", "SECRET_KEY = '§'", format!("({}$@!{}", key(20), random(BASE62, 20, 2))),
        ("named_secret", r#"{"auth": "§"}"#, STANDARD.encode(format!("bob:{}", key(20)))),
        ("named_secret", "<password>§</password>", key(20)),
        ("named_secret", r#"<add key="ClearTextPassword" value="§" />"#, key(20)),
        ("named_secret", "define('DB_PASSWORD', '§');", key(20)),
        ("named_secret", "machine example.com login bob password §", key(20)),
        ("named_secret", "curl -H 'X-Api-Key: §'", key(20)),
        ("named_secret", "Authorization: token §", random(HEX, 40, 1)),
        ("named_secret", "deploy --api-token § now", key(20)),
        ("named_secret", "PGPASSWORD=§ psql", ["Winter", "2031!"].concat()),
        ("named_secret", "  password: \"§\"", chosen),
    ]
}

#[test]
fn a_value_is_found_by_its_name_and_only_the_value_goes() {
    for (name, text, value) in cases() {
        let plain = text.replace('§', &value);
        assert_eq!(found(&plain, Escaping::None), [(name, &*value)], "{plain}");
        let clean = redacted(&plain, Escaping::None);
        assert_eq!(found(&clean, Escaping::None), [], "{clean}");
        assert_eq!(streamed(&SCANNER, &plain, 1), clean);

        // As a tool's output in a request, and as the arguments of a call in that.
        let once = |text: &str| json!({ "output": format!("1\n{text}\r\n2") }).to_string();
        assert_eq!(redacted(&once(&plain), Escaping::Json), once(&clean));
        assert_eq!(redacted(&once(&once(&plain)), Escaping::Json), once(&once(&clean)));
    }
}

#[test]
fn the_secret_beside_an_aws_key_id_goes_with_it() {
    let (id, key) = (secret("aws_access_key"), cases().remove(0).2);
    for between in [",", "\",\"", "\t", ":", " "] {
        let row = format!("ann,{id}{between}{key}\n");
        let clean = format!("ann,[REDACTED_SECRET]{between}[REDACTED_SECRET]\n");
        assert_eq!(streamed(&SCANNER, &row, 1), clean);
        assert_eq!(redacted(&json!(row).to_string(), Escaping::Json), json!(clean).to_string());
    }
}

#[test]
fn a_credentials_file_is_found_in_base64() {
    let (name, text, value) = cases().remove(0);
    let encoded = STANDARD.encode(format!("[default]\n{}\n", text.replace('§', &value)));
    assert_eq!(found(&encoded, Escaping::None)[0].0, name);
}

#[test]
fn code_that_only_names_a_secret_holds_none() {
    let (key, digest) = (random(BASE62, 32, 1), random(HEX, 40, 1));
    let lines = r#"aws_secret_access_key = os.environ["AWS_SECRET_ACCESS_KEY"]
        aws_secret_access_key=settings.aws_secret_access_key,
        AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        "AccountKey=" + accountKey + ";" AccountKey={account_key};
        //packages.example.com/:_authToken=${NPM_TOKEN}
        "jdbc:postgresql://db/app?user=" + user + "&password=" + password
        jdbc:mysql://db.example.com/app?user=%s&password=%s
        a.user=1;password=form.password.value;
        password = getpass.getpass2("Password: ")
        password: z.string().min(8).max(128),
        DB_PASSWORD = config.database.password2
        let mut secret = Zeroizing::new(vec![0u8; 32]);
        privateKey: Uint8Array, apiKey: ed25519PublicKeyBytes, token = getApiKeyFromEnvV2
        if token == "§" || password.is_empty() {}
        JWT_SECRET=e2e-test-secret-do-not-use-in-production
        login(user="ann", password="Str0ngP@ssw0rd!") password: "hunter2hunter2"
        POSTGRES_PASSWORD: postgres DB_PASSWORD=changeme123 PWD=/home/dev/app2
        API_KEY_FILE=/run/secrets/§ SSH_KEY=~/.ssh/id_ed25519_2031
        PWD=/builds/§/0 OLDPWD=/tmp/§
        example.com/team/go-http-auth v0.4.1-0.20180821212333-d2e6202438be h1:§=
        go-token v0.0.0-20180821212333-d2e6202438be
        FirebaseAuth: ¶
        image: images.example.com/team/auth:¶ "src/secret": "¶"
        dsn: "https://5d1c0be4a7f3926e80b15d1c0be4a7f3@errors.example.com/1"
        "nextPageToken": "§", csrf_token="§", "prompt_cache_key": "§", key: '§'
        NEXT_PUBLIC_MAPS_KEY=§ publicKey: "§"
        token: "0x¶" fix the token ¶
        --- PASS: TestIsBatchableTargetPushError/http_504_deadline
        Basic authentication, a basic understanding, Authorization: Basic ${encoded}
        docker run -u 1000:1000 -u www-data:www-data docker://alpine:3.20@sha256:¶
        git+ssh://git@git.example.com:team/app.git@v2 http://localhost:3000/@ann
        https://example.com/a?mail=x:ann@example.com http://[::1]:80/@a"#;
    for line in lines.lines().map(|line| line.replace('§', &key).replace('¶', &digest)) {
        assert_eq!(found(&line, Escaping::None), [], "{line}");
        assert_eq!(found(&json!(line).to_string(), Escaping::Json), [], "{line}");
    }
}

#[test]
fn no_match_breaks_the_json_around_a_name() {
    for body in [r#"{"DB_PASSWORD":1234567.25e133}"#, r#"["DB_PASSWORD=",1234567.25e133,"a!"]"#] {
        assert_eq!(found(body, Escaping::Json), []);
    }
}

#[test]
fn an_apis_own_parameter_passes_and_a_carried_file_does_not() {
    let key = random(BASE62, 40, 1);
    let passes =
        |place: &str| passes(&SCANNER, &NO_GATEWAYS, "example.com", &place.replace('@', &key));
    for place in [
        "?a=1&access_token=@",
        "cookie: session_token=@",
        "grant_type=refresh_token&refresh_token=@",
        "user%5Bpassword%5D=@",
        r#"{"user": "ann", "password": "@"}"#,
        r#"{"AuthParameters":{"REFRESH_TOKEN":"@"}}"#,
    ] {
        assert!(passes(place), "{place}");
    }
    for place in [
        "SERVICE_TOKEN=@\n",
        "[service]\napi_key = @\n",
        r#"{"file":"{\"api_key\":\"@\"}"}"#,
        "aws_secret_access_key=@",
    ] {
        assert!(!passes(place), "{place}");
    }
}

#[test]
fn a_long_run_of_names_is_read_in_linear_time() {
    for piece in
        ["token=", "password:", "API_KEY='", "://a:", "-u a:", "Basic ", ";Pwd=user", "fw_", "hvs."]
    {
        let text = piece.repeat(30_000 / piece.len());
        assert!(SCANNER.scan(text.as_bytes(), Escaping::None).len() <= text.len() / piece.len());
        assert!(SCANNER.scrub_command(&text, |_| false).len() <= 4 * text.len());
    }
}
