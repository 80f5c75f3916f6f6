//! The one place where a call goes either to the host or to the test double.

#[cfg(not(target_arch = "wasm32"))]
pub(crate) use crate::testing::world::imports::*;
#[cfg(target_arch = "wasm32")]
pub(crate) use host::*;

#[cfg(target_arch = "wasm32")]
mod host {
    use crate::bindings::offramp::policy::{
        call, clock, download, dying_node, exec, exec_read_only, http, http2, io, log, objects, pods, questions,
        secrets, tcp, tls_upgrade,
    };
    use crate::{IoError, Pod, Policy};

    pub(crate) use {
        call::allow, clock::now, download::Remainder, dying_node::deadline as node_deadline, log::write as log,
    };

    /// Otherwise the host sees only a trap.
    pub(crate) fn report_panics() {
        std::panic::set_hook(Box::new(|panic| {
            let location = panic.location().map(ToString::to_string).unwrap_or_default();
            call::panicked(&location, panic.payload_as_str().unwrap_or_default());
        }));
    }

    pub(crate) fn decline_unanswered(policy: &impl Policy) {
        use questions::Question::*;
        for question in [Removal, Preview, Order, Cleanup, Repair, Joining] {
            if !policy.answers(question) {
                questions::decline(question);
            }
        }
        if policy.ignores_peers() {
            questions::ignore_peers();
        }
    }

    pub(crate) struct Stream(tcp::Connection);

    impl Stream {
        pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<(), IoError> {
            Ok(self.0.write(bytes)?)
        }

        pub(crate) fn read(&mut self, max: u32) -> Result<Vec<u8>, IoError> {
            Ok(self.0.read(max)?)
        }
    }

    pub(crate) fn start_tls(stream: &mut Stream, settings: &io::Tls) -> Result<(), IoError> {
        Ok(tls_upgrade::start(&stream.0, settings)?)
    }

    pub(crate) fn connect(endpoint: &io::Endpoint, timeout: Option<u64>) -> Result<Stream, IoError> {
        Ok(Stream(tcp::connect(endpoint, timeout)?))
    }

    pub(crate) fn http(request: &http::Request) -> Result<http::Response, IoError> {
        Ok(http::send(request)?)
    }

    pub(crate) fn download(request: &http::Request) -> Result<(http::Response, Option<Remainder>), IoError> {
        Ok(download::start(request)?)
    }

    pub(crate) fn read_remainder(body: &mut Remainder, timeout: u64) -> Result<Vec<u8>, IoError> {
        Ok(body.read(Some(timeout))?)
    }

    pub(crate) fn http2(request: &http::Request) -> Result<http2::Response, IoError> {
        Ok(http2::send(request)?)
    }

    pub(crate) fn ports(pod: &str) -> Result<Vec<pods::NamedPort>, IoError> {
        Ok(pods::ports(pod)?)
    }

    pub(crate) fn conditions(pod: &str) -> Result<Vec<pods::Condition>, IoError> {
        Ok(pods::conditions(pod)?)
    }

    pub(crate) fn zone(pod: &str) -> Result<Option<String>, IoError> {
        Ok(pods::zone(pod)?)
    }

    pub(crate) fn companions(name: &str) -> Result<Vec<Pod>, IoError> {
        Ok(pods::companions(name)?)
    }

    pub(crate) fn exec(command: &exec::Command) -> Result<exec::Output, IoError> {
        Ok(exec::run(command)?)
    }

    pub(crate) fn exec_read_only(command: &exec::Command) -> Result<exec::Output, IoError> {
        Ok(exec_read_only::run(command)?)
    }

    pub(crate) fn secret(key: &io::SecretKey) -> Result<Option<Vec<u8>>, IoError> {
        Ok(secrets::get(key)?)
    }

    pub(crate) fn object(kind: &str, name: &str) -> Result<Option<String>, IoError> {
        Ok(objects::get(kind, name)?)
    }

    pub(crate) fn objects(kind: &str, selector: &str) -> Result<Vec<String>, IoError> {
        Ok(objects::select(kind, selector)?)
    }
}
