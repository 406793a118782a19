//! The queue of questions for the person at the terminal.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Instant;

use intutic_egress::Host;
use tokio::sync::oneshot;

/// A package manager opens dozens of connections at once, and one answer settles them all.
const MOST_QUEUED: usize = 256;

/// The sending end of the queue. By default nobody is there to ask.
#[derive(Clone, Default)]
pub struct Questions(Option<SyncSender<Question>>);

pub struct Question {
    pub topic: Topic,
    pub posted: Instant,
    /// Dropping it tells the sender that there is no answer.
    reply: Option<oneshot::Sender<()>>,
}

pub enum Topic {
    NewHost(NewHost),
    /// The id of a pending approval.
    Held(String),
}

/// A host that no rule allows. The texts hold no secret.
pub struct NewHost {
    pub host: Host,
    pub port: u16,
    /// The command line of the process that connected.
    pub program: String,
    /// The method and the URL. Without them, the question is about a whole connection.
    pub request: Option<String>,
}

impl Questions {
    pub fn open() -> (Self, Receiver<Question>) {
        let (sender, receiver) = sync_channel(MOST_QUEUED);
        (Self(Some(sender)), receiver)
    }

    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    /// Queues a question whose answer will be found in the store. Returns false if it cannot.
    pub fn post(&self, topic: Topic) -> bool {
        self.send(topic, None)
    }

    /// Waits until the question is over. Returns whether it ended in [`Question::confirm`].
    pub async fn ask(&self, topic: Topic) -> bool {
        let (reply, replied) = oneshot::channel();
        self.send(topic, Some(reply)) && replied.await.is_ok()
    }

    fn send(&self, topic: Topic, reply: Option<oneshot::Sender<()>>) -> bool {
        let question = Question { topic, posted: Instant::now(), reply };
        self.0.as_ref().is_some_and(|queue| queue.try_send(question).is_ok())
    }
}

impl Question {
    /// Whether a request or a connection waits for the end of this question.
    pub fn has_waiter(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| !reply.is_closed())
    }

    /// Tells the waiter that its new host is allowed this once, or that its approval is answered.
    pub fn confirm(self) {
        let _ = self.reply.map(|reply| reply.send(()));
    }
}
