//! The one place where a call goes either to the host or to the test double.

#[cfg(not(target_arch = "wasm32"))]
pub(crate) use crate::testing::world::imports::*;
#[cfg(target_arch = "wasm32")]
pub(crate) use host::*;

#[cfg(target_arch = "wasm32")]
mod host {
    use crate::IoError;
    use crate::bindings::offramp::policy::{clock, exec, http, io, log, objects, secrets, tcp};

    pub(crate) use {clock::now, log::write as log};

    pub(crate) struct Stream(tcp::Connection);

    impl Stream {
        pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<(), IoError> {
            Ok(self.0.write(bytes)?)
        }

        pub(crate) fn read(&mut self, max: u32) -> Result<Vec<u8>, IoError> {
            Ok(self.0.read(max)?)
        }
    }

    pub(crate) fn connect(endpoint: &io::Endpoint, timeout: Option<u64>) -> Result<Stream, IoError> {
        Ok(Stream(tcp::connect(endpoint, timeout)?))
    }

    pub(crate) fn http(request: &http::Request) -> Result<http::Response, IoError> {
        Ok(http::send(request)?)
    }

    pub(crate) fn exec(command: &exec::Command) -> Result<exec::Output, IoError> {
        Ok(exec::run(command)?)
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
