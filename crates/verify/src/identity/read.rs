//! Reads the events out of an authentic request.

use std::borrow::Cow;
use std::cell::OnceCell;

use bytes::Bytes;
use http::HeaderMap;
use sha2::{Digest, Sha256};

use super::labels::Labels;
use super::{EventRule, Identified, Identity, KeyPart, Likeness};
use crate::batch::{Batch, Split};
use crate::content::digest_of_bytes;
use crate::headers::Headers;
use crate::json::{self, Picked, Unreadable};
use crate::nesting::{Bounds, Nesting};
use crate::payload::gzip;
use crate::place::{Lookup, Place, View};
use crate::signature::Algorithm;
use crate::{Code, ContentRule, Rejection, Verified};

/// 160 bits: far beyond a collision, and short enough to read in a list.
const DIGEST_ID_BYTES: usize = 20;

pub(crate) fn identify(verified: &Verified, headers: Headers<'_>) -> Identified {
    let settings = verified.settings();
    let (spec, limits) = (settings.profile.spec(), settings.limits);
    let sent = &*without_tokens(verified);
    let (body, fault) = match settings.content.opened(sent) {
        Ok(Cow::Borrowed(_)) => (Cow::Borrowed(sent), None),
        Ok(Cow::Owned(content)) => (Cow::Owned(content.into()), None),
        Err(fault) => (Cow::Borrowed(sent), Some(fault)),
    };
    let claims = verified
        .claims()
        .and_then(|json| spec.event.claims.pick(json).ok());
    let mut reader = Reader {
        verified,
        rule: &spec.event,
        view: View {
            claims: claims.as_ref(),
            ..View::new(headers, verified.query(), &body)
        },
        sent,
        body: &body,
        request_key: OnceCell::new(),
        delivery_id: None,
        whole_id: None,
    };
    let events = match (fault, &spec.batch, &spec.nesting) {
        (Some(fault), ..) => vec![reader.refused(fault.to_string())],
        (_, Some(batch), _) if batch.is_too_long(&body, limits.items) => {
            vec![reader.refused(Unreadable::TooManyItems(limits.items).to_string())]
        }
        _ if json::deeper_than(&body, limits.depth) => {
            vec![reader.refused(format!(
                "the body is nested more than {} deep",
                limits.depth
            ))]
        }
        (_, Some(batch), _) if !reader.is_lone_request() => reader.batch(batch),
        (.., Some(nesting)) => reader.nested(nesting),
        _ => vec![reader.event(sent.clone(), &body, None, None)],
    };
    Identified {
        delivery_id_is_key: spec.event.delivery_id_is_key && reader.delivery_id.is_some(),
        delivery_id: reader.delivery_id,
        whole_id: reader.whole_id,
        events,
    }
}

/// A token in the body is the secret itself, so its field is emptied. Nothing of such a body is signed.
fn without_tokens(verified: &Verified) -> Cow<'_, Bytes> {
    let (spec, mut body) = (
        verified.settings().profile.spec(),
        Cow::Borrowed(verified.body()),
    );
    let tokens = spec
        .schemes
        .iter()
        .filter(|it| it.algorithm == Algorithm::Token);
    for field in tokens.flat_map(|scheme| scheme.from.fields()) {
        let steps = spec.batch.iter().flat_map(Batch::steps_to_events);
        let steps = Vec::from_iter(steps.chain(field.segments.iter().map(String::as_str)));
        let text = str::from_utf8(json::document(&body)).unwrap_or_default();
        if let Some(emptied) = json::edit::rewrite(text, &steps, |_| json::edit::quoted("")) {
            body = Cow::Owned(emptied.into());
        }
    }
    body
}

/// The body as one event, even where the provider sends batches, and its delivery id.
pub(super) fn identify_one(verified: &Verified, headers: &HeaderMap) -> (Identity, Option<String>) {
    let (settings, sent) = (verified.settings(), verified.body());
    let opened = settings.content.reading.open((&sent[..]).into());
    let body = &match opened {
        Ok(Cow::Owned(content)) => content.into(),
        _ => sent.clone(),
    };
    let mut reader = Reader {
        verified,
        rule: &settings.profile.spec().event,
        view: View::new(headers, None, body),
        sent,
        body,
        request_key: OnceCell::new(),
        delivery_id: None,
        whole_id: None,
    };
    let depth = settings.limits.depth;
    let event = match json::deeper_than(body, depth) {
        true => reader.refused(format!("the body is nested more than {depth} deep")),
        false => reader.event(sent.clone(), body, None, None),
    };
    (event, reader.delivery_id)
}

struct Reader<'a> {
    verified: &'a Verified,
    rule: &'a EventRule,
    view: View<'a>,
    /// The request's body as it is to be stored.
    sent: &'a Bytes,
    /// The request's body, unpacked and out of its envelope.
    body: &'a Bytes,
    request_key: OnceCell<[u8; 32]>,
    delivery_id: Option<String>,
    whole_id: Option<String>,
}

/// How far a body could be read.
#[derive(Clone, Copy)]
enum Reading<'a> {
    Whole,
    /// Its fields could not be picked.
    Without(Unreadable),
    /// It is past a limit or no batch, for this reason, and is not parsed again.
    Refused(&'a str),
}

impl<'a> Reader<'a> {
    fn is_lone_request(&self) -> bool {
        // Where the body is signed right after the URL, a replay could move all of it into the query.
        let query = self.verified.signed_query().unwrap_or_default();
        Batch::is_lone(self.body) && !(self.body.is_empty() && query.ends_with([']', '}']))
    }

    fn batch(&mut self, batch: &Batch) -> Vec<Identity> {
        let body = self.body;
        let Split { items, envelope } =
            match batch.split(body, self.verified.settings().limits.items) {
                Ok(split) => split,
                Err(why) => return vec![self.refused(why.to_string())],
            };
        // What the items share is checked once, so that a huge value is not read once for each.
        let shared = View {
            envelope: Some(&envelope),
            ..self.view
        };
        let places = self.rule.identifying().flat_map(|lookup| &lookup.places);
        for place in places.filter(|place| {
            matches!(
                place,
                Place::Header(_) | Place::Query(_) | Place::Envelope(_)
            )
        }) {
            if let Err(problem) = self.labels(&shared).bounded(place, place.read(&shared)) {
                return vec![self.refused(problem.to_string())];
            }
        }
        let event = |(index, item): (usize, &&[u8])| {
            self.event(body.slice_ref(item), item, Some(&envelope), Some(index))
        };
        items.iter().enumerate().map(event).collect()
    }

    fn nested(&mut self, nesting: &Nesting) -> Vec<Identity> {
        let (settings, body) = (self.verified.settings(), self.body);
        let bounds = Bounds {
            items: settings.limits.items,
            bytes: settings.content.reading.max_unpacked.max(body.len()),
        };
        let updates = match nesting.split(body, bounds) {
            Ok(updates) => updates,
            Err(why) => return vec![self.refused(why.to_string())],
        };
        let events = if updates.len() < 2 {
            vec![self.event(self.sent.clone(), body, None, None)]
        } else {
            let event = |(index, update): (usize, String)| {
                let update = Bytes::from(update);
                self.event(update.clone(), &update, None, Some(index))
            };
            updates.into_iter().enumerate().map(event).collect()
        };
        // Equal bytes show a repeat only if something in them cannot recur.
        if !events.iter().all(Identity::is_anonymous) {
            self.whole_id = Some(digest_id(&ContentRule::default().digest_for_id(body, None)));
        }
        events
    }

    /// The whole body as one event that cannot be taken. It keeps what its headers say of it.
    fn refused(&mut self, why: String) -> Identity {
        let view = self.view;
        self.read(self.sent.clone(), &view, Reading::Refused(&why), None)
    }

    /// The event that is stored as `body`, and whose `content` is that body unpacked.
    fn event(
        &mut self,
        body: Bytes,
        content: &[u8],
        envelope: Option<&Picked<'_, '_>>,
        index: Option<usize>,
    ) -> Identity {
        let rule = self.rule;
        let json = rule.json(content, self.verified.signed_query());
        let fields = (!rule.fields.is_empty())
            .then(|| rule.fields.pick(&json))
            .transpose();
        let view = View {
            body: content,
            fields: fields.as_ref().ok().and_then(Option::as_ref),
            envelope,
            ..self.view
        };
        let reading = fields
            .as_ref()
            .map_or_else(|why| Reading::Without(*why), |_| Reading::Whole);
        self.read(body, &view, reading, index)
    }

    fn labels<'v>(&self, view: &'v View<'v>) -> Labels<'v>
    where
        'a: 'v,
    {
        Labels {
            rule: self.rule,
            view,
            max_bytes: self.verified.settings().limits.id_bytes,
        }
    }

    fn read(
        &mut self,
        body: Bytes,
        view: &View<'_>,
        reading: Reading<'_>,
        index: Option<usize>,
    ) -> Identity {
        let (rule, labels) = (self.rule, self.labels(view));
        let mut problem = match reading {
            // A body need not be JSON unless the id is in it.
            Reading::Whole | Reading::Without(Unreadable::NotJson) => None,
            Reading::Without(why) => Some(Rejection::malformed_payload(why.to_string())),
            Reading::Refused(why) => Some(Rejection::malformed_payload(why.to_owned())),
        };
        let mut or_note = |value: Result<Option<String>, Rejection>| {
            value.unwrap_or_else(|rejection| {
                problem.get_or_insert(rejection);
                None
            })
        };
        let is_whole_batch = matches!(reading, Reading::Refused(_))
            && self.verified.settings().profile.spec().splits();
        let own_id = or_note(if is_whole_batch {
            Ok(None)
        } else {
            self.id(&labels, reading)
        });
        let event_type = or_note(labels.event_type());
        let scope = or_note(labels.optional(rule.scope.as_ref()));
        let version = or_note(labels.optional(rule.version.as_ref()));
        if self.delivery_id.is_none() {
            self.delivery_id = or_note(labels.optional(rule.delivery_id.as_ref()));
        }
        let aliases = labels.aliases(event_type.as_deref());
        let names = event_type.iter().chain(&aliases).map(String::as_str);
        let marks = rule.classes.marks(view);
        let likeness = rule.classes.of(names.clone(), marks);

        let made_id = || digest_id(&self.content_digest(view.body, reading));
        let (id, content_id) = match own_id {
            Some(id) => (id, None),
            // `@content` still keys an event that lacks the rest of its id, unless its type recurs.
            None if rule.names_content() && rule.classes.listed(names) != Some(Likeness::Other) => {
                (made_id(), None)
            }
            None if likeness == Likeness::OneOff || problem.is_some() => {
                let id = made_id();
                (id.clone(), Some(id))
            }
            None => (String::new(), Some(made_id())),
        };
        Identity {
            content_key: self.content_key(content_id.is_some(), index),
            id,
            content_id,
            event_type,
            aliases,
            likeness,
            marks,
            scope,
            version,
            body,
            is_unpacked: index.is_some() && gzip::is_packed(self.verified.body()),
            coverage: self.verified.coverage(),
            problem: problem.map(Box::new),
            context: self.verified.context.clone(),
        }
    }

    /// The key that the profile's `id` makes, if the event has what it needs.
    fn id(&self, labels: &Labels<'_>, reading: Reading<'_>) -> Result<Option<String>, Rejection> {
        let rule = self.rule;
        let mut key = String::new();
        let mut has_value = false;
        for (index, part) in rule.id.iter().enumerate() {
            let value = match part {
                KeyPart::Content => {
                    hex::encode(&self.content_digest(labels.view.body, reading)[..DIGEST_ID_BYTES])
                }
                KeyPart::Value(lookup) => match labels.text(lookup)? {
                    Some(value) => value,
                    None if lookup.optional => String::new(),
                    None if rule.id_optional => return Ok(None),
                    None => return Err(missing_id(lookup, reading)),
                },
            };
            has_value |= !value.is_empty();
            if rule.id.len() == 1 {
                key = value;
            } else {
                // Escaped, so that ("a:b", "c") and ("a", "b:c") stay apart.
                key.push_str(if index == 0 { "" } else { ":" });
                key.push_str(&value.replace('%', "%25").replace(':', "%3A"));
            }
        }
        if key.len() > labels.max_bytes {
            key = digest_id(&Sha256::digest(key));
        }
        Ok(has_value.then_some(key))
    }

    fn content_key(&self, has_content_id: bool, index: Option<usize>) -> Option<[u8; 32]> {
        let (verified, covered) = (self.verified, self.verified.coverage());
        let can_be_relabelled =
            has_content_id && covered.body() && !verified.scheme().labels_are_signed;
        if (covered.id() && !can_be_relabelled) || verified.is_single_use() {
            return None;
        }
        // Stores hold the signed digest wherever it tells as much as the content does.
        let is_all_content = verified.scheme().signed.is_body_alone() && !self.body.is_empty();
        let key = *self.request_key.get_or_init(|| {
            if covered.body() && (!covered.id() || is_all_content) {
                verified.signed_digest()
            } else {
                digest_of_bytes(self.body, self.content_query(self.body))
            }
        });
        let of_item = |index: usize| {
            let digest = Sha256::new().chain_update(key);
            digest
                .chain_update((index as u64).to_le_bytes())
                .finalize()
                .into()
        };
        Some(index.map_or(key, of_item))
    }

    /// The query that counts as content: a signed one or, since it is all there is, that of an empty body.
    fn content_query(&self, body: &[u8]) -> Option<&str> {
        let unsigned = || self.verified.unsigned_query().filter(|_| body.is_empty());
        self.verified.signed_query().or_else(unsigned)
    }

    fn content_digest(&self, body: &[u8], reading: Reading<'_>) -> [u8; 32] {
        let query = self.content_query(body);
        match reading {
            Reading::Refused(_) => digest_of_bytes(body, query),
            _ => self.rule.content.digest_for_id(body, query),
        }
    }
}

fn digest_id(digest: &[u8]) -> String {
    format!("sha256:{}", hex::encode(&digest[..DIGEST_ID_BYTES]))
}

fn missing_id(lookup: &Lookup, reading: Reading<'_>) -> Rejection {
    match reading {
        Reading::Without(why) if lookup.fields().next().is_some() => {
            Rejection::malformed_payload(why.to_string())
        }
        _ => Rejection::new(
            Code::MissingEventId,
            format!("{lookup}, which identifies the event, is missing"),
        ),
    }
}
