//! What a scale-down would wait for, as far as a GET can tell.

use offramp_sdk::{Pod, Result, Span, Verdict};

use crate::operation::{Failure, LISTENER, LIVE};
use crate::settings::{Transport, WildFly};
use crate::text::counted;
use crate::web;

/// Never a go: the log can be trusted only after a probe, and that takes a POST.
pub fn forecast(settings: &WildFly, pod: &Pod) -> Result<Verdict> {
    if settings.transport == Transport::Cli {
        return Ok(Verdict::cannot_tell(
            "it would wait for transaction recovery; a preview cannot run jboss-cli.sh to say more",
        ));
    }
    let live = match web::get(settings, pod, LIVE) {
        Err(Failure::Unavailable) => return Ok(Verdict::wait("would wait for the server to be running")),
        result => LIVE.number(&result?)?,
    };
    let recovery = if web::get(settings, pod, LISTENER)? == false {
        format!("two periodic recovery cycles ({}; recovery-listener is off)", Span(settings.two_cycles()))
    } else {
        "two recovery scans".into()
    };
    Ok(Verdict::wait(format!(
        "would wait for {}, {recovery} and an empty transaction log, which a preview cannot probe",
        counted(live, "live transaction")
    )))
}
