//! What the sandbox's files have stood in the way of, for the model and for the summary.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use intutic_policy::Engine;
use intutic_policy::judge::{Symptom, Symptoms};

/// The most causes in one run. Each shows that a file exists outside, so guessing must not go far.
const MOST: usize = 32;

/// Gives the cause of a symptom if the sandbox is to blame, in words that follow "the sandbox".
type Diagnose = Box<dyn Fn(&Symptom) -> Option<String> + Send + Sync>;

pub struct Obstacles {
    engine: Arc<Engine>,
    diagnose: OnceLock<Diagnose>,
    /// Each cause, and whether a model's call has met it.
    causes: Mutex<Vec<(String, bool)>>,
    has_model: AtomicBool,
}

impl Obstacles {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        let (diagnose, causes, has_model) = Default::default();
        Self { engine, diagnose, causes, has_model }
    }

    /// Until this is called, no symptom has a cause.
    pub fn diagnose_with(&self, own: impl Fn(&Symptom) -> Option<String> + Send + Sync + 'static) {
        let _ = self.diagnose.set(Box::new(own));
    }

    /// The summary's lines. A harness probes for many files by itself, so in a run with a model
    /// only what its calls have met counts.
    pub fn lines(&self) -> Vec<String> {
        let has_model = self.has_model.load(Ordering::Relaxed);
        let causes = self.causes();
        let counting = causes.iter().filter(|(_, is_of_call)| *is_of_call || !has_model);
        counting.map(|(cause, _)| format!("the sandbox {cause}")).collect()
    }

    pub(crate) fn note_model(&self) {
        if !self.has_model.swap(true, Ordering::Relaxed) {
            self.causes().retain(|(_, is_of_call)| *is_of_call);
        }
    }

    /// Notes the cause of each symptom that has one, and tells the model of it.
    pub(crate) fn examine(&self, symptoms: &Symptoms) {
        let is_of_call = symptoms.are_of_call();
        let counts = is_of_call || !self.has_model.load(Ordering::Relaxed);
        let Some(diagnose) = self.diagnose.get().filter(|_| counts) else { return };
        for cause in symptoms.found.iter().filter_map(diagnose) {
            let mut causes = self.causes();
            match causes.iter().position(|(known, _)| *known == cause) {
                Some(at) => causes[at].1 |= is_of_call,
                None if causes.len() < MOST => causes.push((cause.clone(), is_of_call)),
                None => continue,
            }
            drop(causes);
            symptoms.tell_model(&self.engine, &cause);
        }
    }

    fn causes(&self) -> MutexGuard<'_, Vec<(String, bool)>> {
        self.causes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
