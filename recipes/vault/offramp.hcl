# All that the token in the Secret vault-offramp needs.
path "sys/storage/raft/autopilot/state" { capabilities = ["read"] }
path "sys/storage/raft/configuration"   { capabilities = ["read"] }
path "sys/storage/raft/remove-peer"     { capabilities = ["update"] }
path "sys/step-down"                    { capabilities = ["update", "sudo"] }
