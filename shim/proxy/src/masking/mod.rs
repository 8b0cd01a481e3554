//! Tells a launch's journal which values a text may quote. Nothing is decoded until there is a text.

mod held;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

use held::{HeldCall, HeldCalls};
use journal::event::Event;
use journal::ids::CallNumber;
use journal::masking::events::{self, Form};
use journal::masking::{self, Declared, PublicWords, Secrecy, Values};
use journal::{Mask, Masks};
use os::threads::lock;
use protocol::Rpc;
use protocol::message::Side;
use protocol::rpc::{self, Carries};
use protocol::summary::MessageReader;

use crate::shared_schema::SharedSchema;

const MOST_QUOTED: usize = 16;
const LONGEST_QUOTED: usize = 1024;

pub type ReadDeclared = Box<dyn FnOnce() -> Declared + Send>;

#[derive(Clone)]
pub struct Masker(Arc<Shared>);

struct Shared {
    calls: Mutex<HeldCalls>,
    schema: Mutex<SharedSchema>,
    declared: LazyLock<Declared, ReadDeclared>,
}

/// The calls that bear on one event.
struct Sources {
    /// Any of their values may be quoted.
    own: Vec<Arc<HeldCall>>,
    /// Only their secrets are looked for.
    others: Vec<Arc<HeldCall>>,
}

impl Masker {
    pub fn new(schema_file: PathBuf, declared: ReadDeclared) -> Self {
        let schema = Mutex::new(SharedSchema::at(schema_file));
        Self(Arc::new(Shared { calls: Mutex::default(), schema, declared: LazyLock::new(declared) }))
    }

    /// Absent for a call that has no values.
    pub fn hold(&self, number: CallNumber, path: &str) -> Option<Holding> {
        let rpc = Rpc::at(path);
        if rpc.carries() == Carries::Nothing && rpc != Rpc::Unknown {
            return None;
        }
        let call = lock(&self.0.calls).begin(number, rpc, rpc::protocol_at(path));
        Some(Holding { masker: self.clone(), number, call, was_answered: false })
    }

    fn values_of(&self, call: &HeldCall) -> Arc<Values> {
        let [request, response] = call.bodies();
        let mut reader = MessageReader::new(call.rpc.fields().0);
        reader.feed(&request);
        let type_name = reader.summary.subject.type_name.unwrap_or_default();
        let schema = lock(&self.0.schema).of(call.rpc, &type_name, call.protocol);
        Arc::new(Values::of_call(call.rpc, [&request, &response], &schema.shape.clone().into()))
    }

    fn mask(&self, event: &mut Event, sources: &Sources) {
        let values_of = |call: &Arc<HeldCall>| match call.has_ended() {
            true => call.values.get_or_init(|| self.values_of(call)).clone(),
            false => self.values_of(call),
        };
        let own: Vec<_> = sources.own.iter().map(values_of).collect();
        let others: Vec<_> = sources.others.iter().map(values_of).collect();
        let declared = &*self.0.declared;
        let all = || {
            let of_calls = own.iter().flat_map(|values| values.iter());
            let of_calls = of_calls.chain(others.iter().flat_map(|values| values.secrets()));
            declared.values.iter().chain(of_calls).chain(masking::in_environment())
        };
        let is_whole = !sources.own.iter().any(|call| call.is_cut());
        events::mask_texts(event, |text, form| match form {
            Form::Name => masking::mask(text, all().filter(|it| it.secrecy == Secrecy::Secret), &declared.public),
            Form::Free | Form::Crash if is_whole => masking::mask(text, all(), &declared.public),
            Form::Logged if is_whole => masking::mask(text, all(), &PublicWords::default()),
            Form::Logged => String::new(),
            Form::Free | Form::Crash => masking::withhold(text),
        });
        // After the masks, so that this says nothing that the text does not.
        if let Event::CallEnded(end) = event {
            let is_quoted = |text: &&String| {
                end.diagnostics.iter().any(|it| it.summary.contains(*text) || it.detail.contains(*text))
            };
            let values = own.iter().flat_map(|values| values.iter()).filter(|value| value.secrecy == Secrecy::Unmarked);
            let short = values.map(|value| &value.text).filter(|text| text.len() <= LONGEST_QUOTED);
            end.quoted = short.filter(is_quoted).take(MOST_QUOTED).map(|text| text::on_one_line(text)).collect();
        }
    }
}

impl Masks for Masker {
    fn prepare(&self, event: &Event) -> Mask {
        let calls = lock(&self.0.calls);
        let mut own = match event {
            Event::CallEnded(end) => Vec::from_iter(calls.open(end.call)),
            // Both are read some time after they were written.
            Event::Crash { .. } | Event::Warned(_) => {
                calls.all_open().into_iter().chain(calls.cut_off()).chain(calls.recent()).collect()
            }
            _ => calls.all_open(),
        };
        own.extend(calls.configuration());
        let sources = Sources { own, others: calls.recent().collect() };
        let masker = self.clone();
        Box::new(move |event| masker.mask(event, &sources))
    }
}

/// The call counts as open until this is dropped, which must be after its end has been recorded.
pub struct Holding {
    masker: Masker,
    number: CallNumber,
    call: Arc<HeldCall>,
    pub was_answered: bool,
}

impl Holding {
    pub fn add(&self, side: Side, data: &[u8]) {
        self.call.add(side, data);
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        lock(&self.masker.0.calls).end(self.number, self.was_answered);
    }
}
