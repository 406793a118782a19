//! The machine's Chromium, with no screen, driven through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{TestNet, tools};

/// It catches hangs and measures nothing.
const DEADLINE: Duration = Duration::from_secs(120);
const WIDTH: u32 = 1360;
/// Its own sandbox does not start as root. It is in the test network, and loads only our pages.
const FLAGS: &str = "--headless --no-sandbox --disable-gpu --disable-background-networking \
    --disable-component-update --disable-breakpad --no-first-run --hide-scrollbars --remote-debugging-pipe";

pub struct Browser {
    process: Child,
    orders: ChildStdin,
    answers: Receiver<Value>,
    sent: u64,
    tab: Option<Value>,
    /// Uncaught errors, dialogs, and what the browser itself objected to.
    pub faults: Vec<String>,
    /// Every URL that a page asked for.
    pub fetched: Vec<String>,
}

impl TestNet {
    pub fn browser(&self) -> Browser {
        let mut command = self.command("sh");
        command.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]);
        command.arg(tools::system("chromium", "chromium")).args(FLAGS.split_whitespace());
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("a shell");
        let (orders, output) = process.stdin.take().zip(process.stdout.take()).expect("pipes");
        let (sender, answers) = channel();
        std::thread::spawn(move || {
            let messages = BufReader::new(output).split(0).map_while(Result::ok);
            messages
                .filter_map(|own| serde_json::from_slice(&own).ok())
                .try_for_each(|own| sender.send(own))
        });
        let (sent, tab, faults, fetched) = Default::default();
        let mut browser = Browser { process, orders, answers, sent, tab, faults, fetched };
        let target = browser.order("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.tab = Some(browser.order("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.order(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(900);
        browser
    }
}

impl Browser {
    pub fn open(&mut self, url: &str) {
        self.order("Page.navigate", json!({ "url": url }));
    }

    /// The value of a JavaScript expression in the page, or null if it throws.
    pub fn value(&mut self, expression: &str) -> Value {
        let asked = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.order("Runtime.evaluate", asked)["result"]["value"].take()
    }

    pub fn text(&mut self) -> String {
        self.value("document.body.innerText").as_str().unwrap_or_default().to_owned()
    }

    /// Waits for an element that fits `selector` and holds `text`, and gives where its middle is.
    #[track_caller]
    pub fn find(&mut self, selector: &str, text: &str) -> (Value, Value) {
        let (selector, text, started) = (Value::from(selector), Value::from(text), Instant::now());
        let middle = format!(
            "(own => {{ own.scrollIntoView({{block: 'nearest'}}); const box = own.getBoundingClientRect();
                return box.width ? [box.x + box.width / 2, box.y + box.height / 2] : null
            }})([...document.querySelectorAll({selector})].find(own => own.textContent.includes({text})))"
        );
        loop {
            if let Value::Array(mut place) = self.value(&middle) {
                return (place.remove(0), place.remove(0));
            }
            assert!(
                started.elapsed() < DEADLINE,
                "no {selector} has {text} in:\n{}\n{:?}",
                self.text(),
                self.faults
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// With the mouse, so that what is covered or disabled takes no click.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let (x, y) = self.find(selector, text);
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.order("Input.dispatchMouseEvent", event);
        }
    }

    #[track_caller]
    pub fn type_in(&mut self, selector: &str, text: &str) {
        self.click(selector, "");
        self.value("document.activeElement.select()");
        self.order("Input.insertText", json!({ "text": text }));
    }

    /// Saves the page, down to `most` pixels, as a PNG.
    pub fn photograph(&mut self, path: &Path, most: u64) {
        let height =
            self.value("scrollTo(0, 0); document.body.scrollHeight").as_u64().expect("a page");
        self.resize(height.min(most));
        let picture = self.order("Page.captureScreenshot", json!({}));
        let picture = BASE64_STANDARD.decode(picture["data"].as_str().expect("a picture"));
        std::fs::write(path, picture.expect("base64")).expect("a writable folder");
        self.resize(900);
    }

    fn resize(&mut self, height: u64) {
        let screen =
            json!({"width": WIDTH, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.order("Emulation.setDeviceMetricsOverride", screen);
    }

    fn order(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut order = json!({"id": self.sent, "method": method, "params": params});
        self.tab.iter().for_each(|tab| order["sessionId"] = tab.clone());
        self.orders.write_all(format!("{order}\0").as_bytes()).expect("a running Chromium");
        loop {
            let mut message = self.answers.recv_timeout(DEADLINE).expect("an answer from Chromium");
            let params = &message["params"];
            match message["method"].as_str() {
                _ if message["id"] == self.sent => return message["result"].take(),
                Some("Network.requestWillBeSent") => {
                    self.fetched.extend(params["request"]["url"].as_str().map(str::to_owned))
                }
                Some("Runtime.exceptionThrown" | "Page.javascriptDialogOpening") => {
                    self.faults.push(params.to_string())
                }
                Some("Log.entryAdded") if params["entry"]["level"] == "error" => {
                    self.faults.push(params.to_string())
                }
                _ => {}
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Its helpers end with it only if it ends by itself.
        let _ = self.orders.write_all(b"{\"id\":0,\"method\":\"Browser.close\"}\0");
        while self.answers.recv_timeout(Duration::from_secs(5)).is_ok() {}
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
