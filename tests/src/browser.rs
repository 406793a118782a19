//! The machine's Chromium, with no screen, driven through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{TestNet, tools, wait_until};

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
        browser.attach(&target["targetId"]);
        browser
    }
}

impl Browser {
    /// Brings a tab to the front, and sends all later orders to it.
    fn attach(&mut self, target: &Value) {
        let attach = json!({"targetId": target, "flatten": true});
        self.tab = Some(self.order("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            self.order(&format!("{domain}.enable"), json!({}));
        }
        self.order("Page.bringToFront", json!({}));
        self.resize(900);
    }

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

    /// The text of each element that fits `selector`.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", Value::from(selector));
        let texts = self.value(&format!("{all}.map(own => own.textContent)"));
        serde_json::from_value(texts).expect("a list of texts")
    }

    /// Waits until a JavaScript expression is neither null nor false, and gives its value.
    #[track_caller]
    pub fn wait_for(&mut self, expression: &str) -> Value {
        let started = Instant::now();
        loop {
            match self.value(expression) {
                Value::Null | Value::Bool(false) => {}
                value => return value,
            }
            assert!(
                started.elapsed() < DEADLINE,
                "{expression} never held in:\n{}\n{:?}",
                self.text(),
                self.faults
            );
            std::thread::sleep(Duration::from_millis(15));
        }
    }

    /// Waits for an element that fits `selector` and holds `text`, and that is ready for a click if
    /// it is a button. Gives where its middle is.
    #[track_caller]
    pub fn find(&mut self, selector: &str, text: &str) -> (Value, Value) {
        self.find_if(selector, text, "!own.ariaDisabled")
    }

    /// The same for a button that need not be ready.
    #[track_caller]
    pub fn place_of(&mut self, selector: &str, text: &str) -> (Value, Value) {
        self.find_if(selector, text, "true")
    }

    #[track_caller]
    fn find_if(&mut self, selector: &str, text: &str, condition: &str) -> (Value, Value) {
        let (selector, text) = (Value::from(selector), Value::from(text));
        let mut place = self.wait_for(&format!(
            "(own => {{ own.scrollIntoView({{block: 'nearest'}}); const box = own.getBoundingClientRect();
                return box.width && {condition} ? [box.x + box.width / 2, box.y + box.height / 2] : null
            }})([...document.querySelectorAll({selector})].find(own => own.textContent.includes({text})))"
        ));
        (place[0].take(), place[1].take())
    }

    /// With the mouse, so that what is covered or disabled takes no click.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let place = self.find(selector, text);
        self.click_at(&place, &json!({}));
    }

    /// Follows a link of the console's header, and waits until the earlier view has gone. That view
    /// may have the same elements, and the links are drawn anew when it goes.
    #[track_caller]
    pub fn go_to_tab(&mut self, name: &str) {
        self.click("nav a", name);
        self.find("nav a[aria-current]", name);
    }

    /// `changes` replaces fields of the mouse events, such as `clickCount`.
    pub fn click_at(&mut self, (x, y): &(Value, Value), changes: &Value) {
        for kind in ["mousePressed", "mouseReleased"] {
            let mut event =
                json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            for (name, value) in changes.as_object().expect("fields") {
                event[name] = value.clone();
            }
            self.order("Input.dispatchMouseEvent", event);
        }
    }

    pub fn point_at(&mut self, (x, y): &(Value, Value)) {
        self.order("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y}));
    }

    /// With `is_held`, as the keyboard repeats a key that stays down.
    pub fn press_enter(&mut self, is_held: bool) {
        for kind in ["keyDown", "keyUp"] {
            let event = json!({
                "type": kind, "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13, "autoRepeat": is_held,
            });
            self.order("Input.dispatchKeyEvent", event);
        }
    }

    /// Opens a link with the middle button, runs `look` in the new tab, and closes that.
    #[track_caller]
    pub fn in_new_tab(&mut self, selector: &str, text: &str, look: impl FnOnce(&mut Self)) {
        let (place, earlier) = (self.find(selector, text), self.tabs());
        self.click_at(&place, &json!({"button": "middle"}));
        let mut new = None;
        wait_until("a new tab", || {
            new = self.tabs().into_iter().find(|own| !earlier.contains(own));
            new.is_some()
        });
        let (new, first) = (new.unwrap_or_default(), self.tab.clone());
        self.attach(&new);
        look(self);
        self.tab = first;
        self.order("Target.closeTarget", json!({ "targetId": new }));
        self.order("Page.bringToFront", json!({}));
    }

    fn tabs(&mut self) -> Vec<Value> {
        let all = self.order("Target.getTargets", json!({}));
        let all = all["targetInfos"].as_array().expect("a list of targets").iter();
        all.filter(|own| own["type"] == "page").map(|own| own["targetId"].clone()).collect()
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
