//! The client handle, its configuration and its topic handles.

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::time::Duration;
use std::{ptr, thread};

use openssl::x509::X509VerifyResult;
use rdkafka_sys::rd_kafka_conf_res_t::{RD_KAFKA_CONF_INVALID, RD_KAFKA_CONF_OK, RD_KAFKA_CONF_UNKNOWN};
use rdkafka_sys::rd_kafka_type_t::{RD_KAFKA_CONSUMER, RD_KAFKA_PRODUCER};
use rdkafka_sys::{self as sys, rd_kafka_t};

use super::{Code, ErrorText, Owned, c_string, code, text};
use crate::connection::Role;
use crate::error::check_topic_name;
use crate::observer::Observer;
use crate::{Error, ErrorKind, Result};

/// Destruction joins threads, one of which can be stuck in a name lookup. After this long it goes on unattended.
const DESTROY_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Config(Owned<sys::rd_kafka_conf_t>);

pub(crate) enum Refusal {
    Unknown,
    /// The text may quote the value.
    Invalid(String),
}

impl Config {
    pub fn new() -> Self {
        // SAFETY: a new configuration is ours.
        Self(unsafe { Owned::new(sys::rd_kafka_conf_new(), sys::rd_kafka_conf_destroy) })
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Refusal> {
        let value = CString::new(value).map_err(|_| Refusal::Invalid("it holds a NUL".into()))?;
        let (name, mut why) = (c_string(name), ErrorText::new());
        // SAFETY: both strings are copied, and `why` has the size given.
        match unsafe { sys::rd_kafka_conf_set(self.0.ptr, name.as_ptr(), value.as_ptr(), why.ptr(), ErrorText::SIZE) } {
            RD_KAFKA_CONF_OK => Ok(()),
            RD_KAFKA_CONF_UNKNOWN => Err(Refusal::Unknown),
            RD_KAFKA_CONF_INVALID => Err(Refusal::Invalid(why.read())),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Client(Arc<Handle>);

struct Handle {
    ptr: *mut rd_kafka_t,
    observer: Arc<Observer>,
    /// Nothing is sent. Dropping it tells the client's attendant to end.
    attended: OnceLock<mpsc::Sender<()>>,
}

pub(crate) struct WeakClient(Weak<Handle>);

impl WeakClient {
    pub fn upgrade(&self) -> Option<Client> {
        self.0.upgrade().map(Client)
    }
}

// SAFETY: librdkafka's client calls are thread-safe.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Client {
    pub fn new(role: Role, mut config: Config, observer: Observer) -> Result<Self> {
        let observer = Arc::new(observer);
        let (kind, events) = match role {
            Role::Admin => (RD_KAFKA_PRODUCER, 0),
            Role::Producer => (RD_KAFKA_PRODUCER, sys::RD_KAFKA_EVENT_DR),
            Role::Reader => (RD_KAFKA_CONSUMER, 0),
            Role::Member => (RD_KAFKA_CONSUMER, sys::RD_KAFKA_EVENT_REBALANCE | sys::RD_KAFKA_EVENT_OFFSET_COMMIT),
        };
        let mut why = ErrorText::new();
        // SAFETY: the observer outlives the client and all its threads (see `Drop`).
        let ptr = unsafe {
            sys::rd_kafka_conf_set_opaque(config.0.ptr, Arc::as_ptr(&observer).cast_mut().cast());
            sys::rd_kafka_conf_set_log_cb(config.0.ptr, Some(on_log));
            sys::rd_kafka_conf_set_ssl_cert_verify_cb(config.0.ptr, Some(on_certificate));
            sys::rd_kafka_conf_set_events(config.0.ptr, events | sys::RD_KAFKA_EVENT_ERROR);
            sys::rd_kafka_new(kind, config.0.ptr, why.ptr(), ErrorText::SIZE)
        };
        if ptr.is_null() {
            return Err(Error::config(why.read()));
        }
        // The client has taken the configuration over.
        config.0.ptr = ptr::null_mut();
        Ok(Self(Arc::new(Handle { ptr, observer, attended: OnceLock::new() })))
    }

    /// Runs `work` on a thread that does not keep the client alive. The receiver closes when the client is gone.
    pub fn attend(&self, work: impl FnOnce(WeakClient, mpsc::Receiver<()>) + Send + 'static) -> Result<()> {
        let (client, (alive, gone)) = (WeakClient(Arc::downgrade(&self.0)), mpsc::channel());
        self.0.attended.get_or_init(|| alive);
        let thread = thread::Builder::new().name("kafka-login".into()).spawn(|| work(client, gone));
        thread.map(drop).map_err(|error| Error::new(ErrorKind::Other, error.to_string()))
    }

    pub(super) fn ptr(&self) -> *mut rd_kafka_t {
        self.0.ptr
    }

    pub fn observer(&self) -> &Observer {
        &self.0.observer
    }

    /// The error that killed this client, if one has.
    pub fn fatal_error(&self) -> Option<Error> {
        let mut why = ErrorText::new();
        // SAFETY: the client is live, and `why` has the size given.
        let code = unsafe { code::rd_kafka_fatal_error(self.ptr(), why.ptr(), ErrorText::SIZE) };
        (code != Code::NONE).then(|| match code.kind() {
            ErrorKind::Fenced | ErrorKind::Denied | ErrorKind::Config => Error::from_code(code, &why.read()),
            _ => Error::new(ErrorKind::Fatal, why.read()),
        })
    }

    pub fn topic(&self, name: &str) -> Result<Topic> {
        check_topic_name(name)?;
        // SAFETY: the name is copied, and the reference that comes back is ours.
        let handle = unsafe {
            let topic = sys::rd_kafka_topic_new(self.ptr(), c_string(name).as_ptr(), ptr::null_mut());
            Owned::new(topic, sys::rd_kafka_topic_destroy)
        };
        if handle.ptr.is_null() {
            return Err(Error::config(format!("the client properties do not suit topic `{name}`")));
        }
        Ok(Topic { handle, name: name.into(), _client: self.clone() })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let (address, observer) = (self.ptr.expose_provenance(), self.observer.clone());
        let (done, finished) = mpsc::channel::<()>();
        let destroy = move || {
            let client = ptr::with_exposed_provenance_mut(address);
            // SAFETY: every queue and topic held this handle, so all of them are gone.
            unsafe { sys::rd_kafka_destroy_flags(client, sys::RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE) };
            drop((observer, done));
        };
        match thread::Builder::new().name("kafka-close".into()).spawn(destroy) {
            Ok(_) => drop(finished.recv_timeout(DESTROY_PATIENCE)),
            // The client is leaked, so its threads still need their observer.
            Err(_) => std::mem::forget(self.observer.clone()),
        }
    }
}

/// # Safety
/// `client` was made by [`Client::new`] and is not yet destroyed.
unsafe fn observer_of<'a>(client: *const rd_kafka_t) -> &'a Observer {
    // SAFETY: `Client::new` set the opaque pointer.
    unsafe { &*sys::rd_kafka_opaque(client).cast::<Observer>() }
}

unsafe extern "C" fn on_log(client: *const rd_kafka_t, level: c_int, facility: *const c_char, line: *const c_char) {
    if !client.is_null() {
        // SAFETY: librdkafka passes its client and two C strings.
        unsafe { observer_of(client).log(level, &text(facility), &text(line)) }
    }
}

/// Upholds OpenSSL's verdict on one certificate of a chain, and notes its reason, which librdkafka would not pass on.
unsafe extern "C" fn on_certificate(
    client: *mut rd_kafka_t,
    _broker: *const c_char,
    _broker_id: i32,
    verdict: *mut c_int,
    _depth: c_int,
    _certificate: *const c_char,
    _certificate_size: usize,
    _why: *mut c_char,
    _why_size: usize,
    _opaque: *mut c_void,
) -> c_int {
    // SAFETY: librdkafka passes its client, and one of OpenSSL's verdicts.
    let (observer, verdict) = unsafe { (observer_of(client), X509VerifyResult::from_raw(*verdict)) };
    if verdict != X509VerifyResult::OK {
        observer.note_certificate_fault(verdict.error_string());
    }
    (verdict == X509VerifyResult::OK).into()
}

pub(super) unsafe extern "C" fn on_queue_filled(client: *mut rd_kafka_t, _: *mut c_void) {
    // SAFETY: librdkafka passes the queue's client.
    unsafe { observer_of(client) }.wake();
}

pub(crate) struct Topic {
    pub(super) handle: Owned<sys::rd_kafka_topic_t>,
    pub name: Arc<str>,
    _client: Client,
}

// SAFETY: a topic handle is reference-counted and locked inside librdkafka.
unsafe impl Send for Topic {}

impl Topic {
    /// What [`super::Message::topic_token`] gives for this topic's messages.
    #[inline]
    pub fn token(&self) -> usize {
        self.handle.ptr.addr()
    }
}
