//! Sends one request to the worker process, and converts its progress and response for JavaScript.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::{Buffer, Either, External, JsObjectValue, Object};
use napi_derive::napi;
use parking_lot::Mutex;

use crate::base::error::{Error, Result};
use crate::base::progress::Progress;
use crate::platform::path_to_bytes;
use crate::service::client::{
    Attachment, Callbacks, Canceller, Client, Handle, QuestionCallback, Request, Response,
};
use crate::service::{HostContext, Method};

thread_local! {
    /// One for each JavaScript thread, so that the end of a worker thread ends its worker process.
    static CLIENT: RefCell<Option<Rc<Client>>> = const { RefCell::new(None) };
}

/// The promise of a response, which `npm/call.js` decodes.
pub type ResponsePromise<'env> = napi::Result<Object<'env>>;

/// A response in chunks. As one large buffer it would trigger an immediate garbage collection in V8.
#[napi]
pub struct ResponseChunks(std::vec::IntoIter<String>);

#[napi]
impl ResponseChunks {
    #[napi]
    pub fn take_chunk(&mut self) -> Option<String> {
        self.0.next()
    }
}

/// One call: its arguments as JSON, its cancellation and its progress.
#[napi]
pub struct Call {
    arguments_json: String,
    executable: PathBuf,
    host: HostContext,
    /// `None` if nothing listens to progress.
    unread_progress: Option<Arc<Mutex<Vec<Progress>>>>,
    is_cancelled: Cell<bool>,
    canceller: Cell<Option<Canceller>>,
}

#[napi]
impl Call {
    /// `user_home` and `rewind_home` come from `process.env`, of which a worker thread has its own copy.
    /// `cached_directory` is Node's cached working directory, which is used if that directory was deleted.
    #[napi(constructor)]
    pub fn new(
        arguments_json: String,
        executable: String,
        reports_progress: bool,
        user_home: Option<String>,
        rewind_home: Option<String>,
        cached_directory: Option<String>,
    ) -> Self {
        let working_directory = std::env::current_dir().ok().or(cached_directory.map(PathBuf::from));
        let working_directory = working_directory.map(|path| path_to_bytes(&path).into());
        Call {
            arguments_json,
            executable: executable.into(),
            host: HostContext { working_directory, user_home, rewind_home },
            unread_progress: reports_progress.then(Arc::default),
            is_cancelled: Cell::new(false),
            canceller: Cell::new(None),
        }
    }

    #[napi]
    pub fn cancel(&self) {
        self.is_cancelled.set(true);
        if let Some(canceller) = self.canceller.take() {
            canceller.cancel_request();
        }
    }

    /// The latest update of each phase that has advanced since the previous call.
    #[napi]
    pub fn take_progress(&self) -> Vec<Progress> {
        self.unread_progress.as_ref().map(|updates| std::mem::take(&mut *updates.lock())).unwrap_or_default()
    }
}

impl Call {
    /// Only the returned promise keeps the event loop alive, so an idle worker process doesn't.
    pub fn send_request<'env>(
        &self,
        env: &'env Env,
        method: Method,
        handle: Option<&Handle>,
        on_question: Option<QuestionCallback>,
    ) -> ResponsePromise<'env> {
        let (deferred, promise) = env.create_deferred()?;
        let on_response: Box<dyn FnOnce(Response) + Send> =
            Box::new(move |response| deferred.resolve(move |_| Ok(convert_response(response))));
        let on_progress = self.unread_progress.clone().map(|updates| {
            Box::new(move |update| merge_progress(&mut updates.lock(), update))
                as Box<dyn Fn(Progress) + Send>
        });
        match self.get_or_spawn_client(env) {
            Ok(client) => {
                let (arguments_json, host) = (self.arguments_json.clone(), self.host.clone());
                let request =
                    Request { method, arguments_json, host, handle, is_cancelled: self.is_cancelled.get() };
                let callbacks = Callbacks { on_progress, on_question, on_response };
                self.canceller.set(Some(client.send_request(request, callbacks)));
            }
            Err(error) => on_response(Response::from_error(&error)),
        }
        Ok(promise)
    }

    fn get_or_spawn_client(&self, env: &Env) -> Result<Rc<Client>> {
        if let Some(client) = CLIENT.with_borrow(Clone::clone).filter(|client| client.is_usable()) {
            return Ok(client);
        }
        let environment = read_environment(env).map_err(Error::from_internal_failure)?;
        let client = Rc::new(Client::spawn_worker(&self.executable, environment)?);
        CLIENT.set(Some(client.clone()));
        Ok(client)
    }
}

/// Reads `process.env`. Reading the C environment would race with another JavaScript thread's `setenv`.
fn read_environment(env: &Env) -> napi::Result<HashMap<String, String>> {
    let variables: Object =
        env.get_global()?.get_named_property::<Object>("process")?.get_named_property("env")?;
    // A host may have replaced `process.env` with an object whose values aren't all strings.
    let read_variable = |name: String| variables.get::<String>(&name).ok()?.map(|value| (name, value));
    Ok(Object::keys(&variables)?.into_iter().filter_map(read_variable).collect())
}

fn merge_progress(updates: &mut Vec<Progress>, update: Progress) {
    match updates.last_mut().filter(|last| last.phase == update.phase) {
        Some(last) => *last = update,
        None => updates.push(update),
    }
}

fn convert_response(response: Response) -> (ResponseChunks, Option<Either<Buffer, External<Handle>>>) {
    let attachment = response.attachment.map(|attachment| match attachment {
        Attachment::Bytes(bytes) => Either::A(bytes.into()),
        Attachment::Handle(handle) => {
            let size_hint = handle.size_hint;
            Either::B(External::new_with_size_hint(handle, size_hint))
        }
    });
    (ResponseChunks(response.chunks.into_iter()), attachment)
}
