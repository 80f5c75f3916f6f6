//! Management operations, which HTTP and `jboss-cli.sh` share.

use serde_json::{Map, Value, json};

use super::{Listener, Server, Transaction};

const JVM: &str = "/core-service=platform-mbean/type=runtime";
const TRANSACTIONS: &str = "/subsystem=transactions";
const LOG_STORE: &str = "/subsystem=transactions/log-store=log-store";
const THREADING: &str = "/core-service=platform-mbean/type=threading";
const DATASOURCE: &str = "/subsystem=datasources/xa-data-source=";

/// One operation, with its address as the CLI writes it.
pub(super) struct Operation {
    address: String,
    name: String,
    parameters: Map<String, Value>,
}

impl Operation {
    pub(super) fn from_json(body: &[u8]) -> Option<Self> {
        let parameters: Map<String, Value> = serde_json::from_slice(body).ok()?;
        let mut address = String::new();
        for step in parameters.get("address")?.as_array()? {
            let (kind, name) = step.as_object()?.iter().next()?;
            address += &format!("/{kind}={}", name.as_str()?);
        }
        Some(Self { address, name: parameters.get("operation")?.as_str()?.into(), parameters })
    }

    /// Reads `/management/subsystem/transactions?operation=attribute&name=…`.
    pub(super) fn from_url(url: &str) -> Option<Self> {
        let (path, name) = url.strip_prefix("/management")?.split_once("?operation=attribute&name=")?;
        let steps: Vec<&str> = path.split('/').filter(|step| !step.is_empty()).collect();
        let address = steps.chunks(2).map(|pair| format!("/{}", pair.join("="))).collect();
        Some(Self {
            address,
            name: "read-attribute".into(),
            parameters: Map::from_iter([("name".into(), name.into())]),
        })
    }

    /// Reads `/subsystem=transactions:read-attribute(name=…)`.
    pub(super) fn from_cli(command: &str) -> Option<Self> {
        let (address, call) = command.split_once(':')?;
        let (name, list) = call.trim_end_matches(')').split_once('(').unwrap_or((call, ""));
        let parameters = (list.split(',').filter_map(|pair| pair.split_once('=')))
            .map(|(key, value)| (key.into(), value.parse().map_or_else(|_| value.into(), Value::Bool)))
            .collect();
        Some(Self { address: address.into(), name: name.into(), parameters })
    }

    /// How the call log shows it.
    pub(super) fn label(&self) -> String {
        format!("{} {}", self.name, self.text("name")).trim_end().into()
    }

    fn text(&self, key: &str) -> &str {
        self.parameters.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    fn flag(&self, key: &str) -> bool {
        self.parameters.get(key).is_some_and(|value| *value == true)
    }
}

impl Server {
    /// Runs an operation, and gives the reply in its envelope.
    pub(super) fn operate(&mut self, operation: &Operation) -> Value {
        match self.result(operation) {
            Ok(Value::Null) => json!({"outcome": "success"}),
            Ok(result) => json!({"outcome": "success", "result": result}),
            Err(failure) => json!({"outcome": "failed", "failure-description": failure, "rolled-back": true}),
        }
    }

    fn result(&mut self, operation: &Operation) -> Result<Value, String> {
        let Operation { address, name, .. } = operation;
        if let Some((_, failure)) = self.failing.as_ref().filter(|(label, _)| *label == operation.label()) {
            return Err(failure.clone());
        }
        if (address.starts_with(TRANSACTIONS) && !self.transactions_subsystem)
            || (address.starts_with(DATASOURCE) && !self.datasources_subsystem)
        {
            return Err(format!("WFLYCTL0030: No resource definition is registered for address {address}"));
        }
        if let Some(datasource) = address.strip_prefix(DATASOURCE) {
            return self.ask_datasource(datasource, operation);
        }
        match (address.as_str(), name.as_str(), operation.text("child-type")) {
            ("" | JVM | TRANSACTIONS, "read-attribute", _) => self.attribute(address, operation.text("name")),
            ("", "read-children-names", "subsystem") => {
                let subsystems = [
                    ("datasources", self.datasources_subsystem),
                    ("ejb3", self.ejb_subsystem),
                    ("transactions", self.transactions_subsystem),
                    ("undertow", true),
                ];
                Ok(subsystems.into_iter().filter(|(_, is_there)| *is_there).map(|(name, _)| name).collect())
            }
            (THREADING, "dump-all-threads", _) => {
                let idle =
                    thread("com.arjuna.ats.internal.arjuna.recovery.PeriodicRecovery", &["doPeriodicWait", "run"]);
                let stuck =
                    |_| thread("com.arjuna.ats.arjuna.coordinator.BasicAction", &["doPrepare", "prepare", "End"]);
                Ok((0..self.preparing).map(stuck).chain([idle]).collect())
            }
            (LOG_STORE, "probe", _) => {
                self.probed = if self.admin_only { Vec::new() } else { self.log.clone() };
                Ok(Value::Null)
            }
            (LOG_STORE, "read-children-resources", "transactions") => {
                let detailed = operation.flag("recursive") && operation.flag("include-runtime");
                Ok(self.probed.iter().map(|record| (record.id.clone(), describe(record, detailed))).collect())
            }
            ("" | TRANSACTIONS | LOG_STORE, ..) => Err(format!("WFLYCTL0031: No operation named '{name}' exists")),
            _ => Err(format!("WFLYCTL0216: Management resource '{address}' not found")),
        }
    }

    fn ask_datasource(&mut self, name: &str, operation: &Operation) -> Result<Value, String> {
        match operation.label().as_str() {
            "read-attribute enabled" if name == "*" => {
                let address = json!([{"subsystem": "datasources"}, {"xa-data-source": self.datasource}]);
                Ok(json!([{"address": address, "outcome": "success", "result": true}]))
            }
            _ if name != self.datasource => Err(format!("WFLYCTL0216: Management resource '{name}' not found")),
            "flush-idle-connection-in-pool" => {
                self.has_pooled_connection = false;
                Ok(Value::Null)
            }
            "test-connection-in-pool" if self.database_down && !self.has_pooled_connection => {
                Err("WFLYJCA0040: failed to invoke operation: WFLYJCA0047: Connection is not valid".into())
            }
            "test-connection-in-pool" => {
                self.has_pooled_connection = true;
                Ok(json!([true]))
            }
            other => Err(format!("WFLYCTL0031: No operation named '{other}' exists")),
        }
    }

    fn attribute(&self, address: &str, name: &str) -> Result<Value, String> {
        Ok(match (address, name) {
            ("", "server-state") => json!(self.state),
            ("", "running-mode") => json!(if self.admin_only { "ADMIN_ONLY" } else { "NORMAL" }),
            (JVM, "start-time") => json!(self.jvm_started_at),
            ("", "suspend-state") => json!(if self.suspended { "SUSPENDED" } else { "RUNNING" }),
            (TRANSACTIONS, "number-of-inflight-transactions") => json!(self.live),
            (TRANSACTIONS, "recovery-listener") if self.listener_is_expression => json!({"EXPRESSION_VALUE": "${on}"}),
            (TRANSACTIONS, "recovery-listener") => json!(self.listener != Listener::Off),
            _ => return Err(format!("WFLYCTL0201: Unknown attribute '{name}'")),
        })
    }
}

fn thread(class: &str, methods: &[&str]) -> Value {
    let frames: Value = methods.iter().map(|method| json!({"class-name": class, "method-name": method})).collect();
    json!({"thread-state": "RUNNABLE", "stack-trace": frames})
}

fn describe(record: &Transaction, detailed: bool) -> Value {
    let participant = detailed.then(|| {
        json!({
            "status": record.status,
            "jndi-name": "java:/OrdersDS",
            "type": "/StateManager/AbstractRecord/XAResourceRecord",
            "jmx-name": null,
        })
    });
    json!({
        "id": record.id,
        "age-in-seconds": "42",
        "jmx-name": null,
        "type": "StateManager/BasicAction/TwoPhaseCoordinator/AtomicAction",
        "participants": {"java:/OrdersDS": participant},
    })
}
