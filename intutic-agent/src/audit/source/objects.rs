//! Lists and downloads the objects of an evidence store. Whoever may write to the store chooses
//! their names, sizes and contents.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::try_join;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Error as KeyError;
use object_store::{Error, GetOptions, ObjectMeta, ObjectStore};
use rayon::prelude::*;
use tokio::runtime::Runtime;

use crate::evidence_store::{EvidenceStore, Part, explain};
use crate::support::{files, web};

/// How many requests are in progress at once.
pub(super) const PARALLEL_REQUESTS: usize = 32;
const PAGE_KEYS: usize = 1000;
/// A session has three objects, so this many fit on a page, with room for a few new ones.
const SESSIONS_PER_RANGE: usize = 320;
/// How long a bucket may take to list one key before it counts as unreachable.
const FIRST_ANSWER: Duration = Duration::from_secs(10);
/// After this many downloads in a row have got no answer, no more are tried until the next listing.
const FAILURES_IN_A_ROW: usize = PARALLEL_REQUESTS;
const MAX_OBJECT_BYTES: u64 = 1 << 30;

pub(super) struct Objects {
    store: EvidenceStore,
    runtime: Runtime,
    failures: AtomicUsize,
}

pub(super) struct Object {
    pub(super) session: String,
    pub(super) part: Part,
    pub(super) size: u64,
    /// A text that differs once the object has changed, if there is one.
    pub(super) stamp: Option<String>,
    e_tag: Option<String>,
}

impl Objects {
    pub(super) fn new(store: EvidenceStore) -> Result<Self> {
        Ok(Self { store, runtime: web::runtime()?, failures: AtomicUsize::new(0) })
    }

    /// Lists all the objects, or those of the session `only`. `known` is the sorted ids of an earlier
    /// listing, which let a bucket's pages be fetched at the same time.
    pub(super) fn list(&self, only: Option<&str>, known: &[&str]) -> Result<Vec<Object>> {
        self.failures.store(0, Relaxed);
        match &self.store {
            EvidenceStore::Folder(folder) => Ok(list_folder(folder, only)?),
            EvidenceStore::Bucket { client, prefix } => {
                let prefix = if prefix.is_root() { String::new() } else { format!("{prefix}/") };
                self.runtime.block_on(Bucket { client, prefix }.list(only, known))
            }
        }
    }

    /// Copies an object to `path`, so that it cannot change while it is verified.
    pub(super) fn download(&self, object: &Object, path: &Path) -> Result<()> {
        ensure!(object.size <= MAX_OBJECT_BYTES, "it is over {} GiB", MAX_OBJECT_BYTES >> 30);
        let check_size =
            |found| (found == object.size).then_some(()).context("it has just changed");
        let (name, mut copy) = (object.part.name(&object.session), File::create(path)?);
        match &self.store {
            EvidenceStore::Folder(folder) => {
                let file = files::open_in(&File::open(folder)?, &name)?;
                let about = file.metadata()?;
                ensure!(about.is_file(), "it is not a regular file");
                check_size(about.len())?;
                Ok(io::copy(&mut file.take(object.size), &mut copy).map(drop)?)
            }
            EvidenceStore::Bucket { client, prefix } => self.runtime.block_on(async {
                let is_up = self.failures.load(Relaxed) < FAILURES_IN_A_ROW;
                ensure!(is_up, "the store has stopped answering");
                // The row is remembered for the listed version, so no other may be read.
                let options = GetOptions { if_match: object.e_tag.clone(), ..Default::default() };
                let answer = client.get_opts(&prefix.clone().join(name), options).await;
                let answer = self.noted(answer)?;
                check_size(answer.meta.size)?;
                let mut chunks = answer.into_stream();
                while let Some(chunk) = self.noted(chunks.try_next().await)? {
                    copy.write_all(&chunk)?;
                }
                Ok(())
            }),
        }
    }

    fn noted<T>(&self, answer: object_store::Result<T>) -> Result<T> {
        match answer {
            Err(Error::Generic { .. }) => _ = self.failures.fetch_add(1, Relaxed),
            _ => self.failures.store(0, Relaxed),
        }
        answer.map_err(|error| anyhow!(explain(&error)))
    }
}

/// `object_store` is not used here, since its version of a file rests on a time that anyone can set.
fn list_folder(folder: &Path, only: Option<&str>) -> io::Result<Vec<Object>> {
    // The folder is opened in either case, so that one that cannot be read is an error.
    let entries = fs::read_dir(folder)?;
    let names = match only {
        Some(id) => Vec::from(Part::ALL.map(|part| part.name(id).into())),
        None => entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>()?,
    };
    let object = |name: &OsString| {
        let (session, part) = Part::of_name(name.to_str()?)?;
        let about = match folder.join(name).symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            about => about.ok(),
        };
        let (size, stamp) =
            (about.as_ref().map_or(0, fs::Metadata::len), about.as_ref().and_then(files::stamp));
        Some(Object { session: session.to_owned(), part, size, stamp, e_tag: None })
    };
    Ok(names.par_iter().filter_map(object).collect())
}

struct Bucket<'a> {
    client: &'a AmazonS3,
    /// Empty, or with a slash at its end.
    prefix: String,
}

impl Bucket<'_> {
    async fn list(&self, only: Option<&str>, known: &[&str]) -> Result<Vec<Object>> {
        let (starts, last) = match only {
            Some(id) => (vec![id], Some(format!("{id}/"))),
            // An id starts with its year.
            None => {
                let later = known.iter().copied().step_by(SESSIONS_PER_RANGE).skip(1);
                (Vec::from_iter(["0"].into_iter().chain(later)), None)
            }
        };
        let ends = starts.iter().skip(1).map(|end| Some(*end)).chain([last.as_deref()]);
        let page_keys = if only.is_some() { Part::ALL.len() + 1 } else { PAGE_KEYS };
        let ranges = starts.iter().zip(ends).map(|(start, end)| self.range(start, end, page_keys));
        let ranges = stream::iter(ranges).buffered(PARALLEL_REQUESTS).try_concat();
        let ((), mut objects) = try_join(self.await_first_answer(), ranges).await?;
        objects.retain(|own| only.is_none_or(|only| only == own.session));
        Ok(objects)
    }

    async fn await_first_answer(&self) -> Result<()> {
        let options = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
        let answer = self.client.list_paginated(Some(&self.prefix), options);
        let answer = tokio::time::timeout(FIRST_ANSWER, answer).await.map(drop).ok();
        answer.with_context(|| format!("it did not answer in {} s", FIRST_ANSWER.as_secs()))
    }

    /// Lists the objects whose names come after `start` and before `end`.
    async fn range(&self, start: &str, end: Option<&str>, page_keys: usize) -> Result<Vec<Object>> {
        let (mut offset, mut page_token) = (format!("{}{start}", self.prefix), None);
        let (mut objects, mut keys) = (Vec::new(), page_keys);
        let end = end.map(|end| format!("{}{end}", self.prefix));
        let is_past = |key: &str| end.as_deref().is_some_and(|end| key >= end);
        loop {
            let options = PaginatedListOptions {
                offset: page_token.is_none().then(|| offset.clone()),
                page_token: page_token.clone(),
                max_keys: Some(keys),
                ..Default::default()
            };
            match self.client.list_paginated(Some(&self.prefix), options).await {
                Ok(page) => {
                    let listed = page.result.objects;
                    let is_last = listed.last().is_some_and(|own| is_past(own.location.as_ref()));
                    let inside = listed.into_iter().filter(|own| !is_past(own.location.as_ref()));
                    objects.extend(inside.filter_map(|own| self.object(own)));
                    (page_token, keys) = (page.page_token, page_keys.min(keys * 2));
                    if is_last || page_token.is_none() {
                        return Ok(objects);
                    }
                }
                // The library refuses a whole page for one key such as `a//b`. So the page is made
                // smaller until it has only that key, which is then skipped.
                Err(Error::InvalidPath { .. }) if keys > 1 => keys /= 2,
                Err(Error::InvalidPath {
                    source: KeyError::EmptySegment { path } | KeyError::BadSegment { path, .. },
                }) if path > offset => {
                    (offset, page_token) = (format!("{path}{}", char::MAX), None);
                }
                Err(error) => return Err(anyhow!(explain(&error))),
            }
        }
    }

    fn object(&self, about: ObjectMeta) -> Option<Object> {
        let ObjectMeta { location, last_modified, size, e_tag, .. } = about;
        let (session, part) = Part::of_name(location.as_ref().strip_prefix(&self.prefix)?)?;
        let time = last_modified.timestamp_millis();
        let stamp = e_tag.as_ref().map(|tag| format!("{tag}-{size}-{time}"));
        Some(Object { session: session.to_owned(), part, size, stamp, e_tag })
    }
}
