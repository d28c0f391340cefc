//! A real Kubernetes API server on loopback, and a stand-in for the kubelet that runs pods as processes.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lastevent_stack::{Process, free_port, output, repository, scratch_dir};
use lastevent_tests::{Finished, binary, http};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{items, text, tool};

/// Its namespace `shop` enforces the `restricted` Pod Security profile.
pub struct Cluster {
    servers: [Process; 2],
    folder: TempDir,
}

/// A pod's only container, running outside a container.
pub struct Pod {
    pub process: Process,
    /// The names of the files in its volume.
    pub files: Vec<String>,
    container: Value,
    volume: TempDir,
}

impl Cluster {
    pub async fn start() -> Self {
        let folder = scratch_dir().unwrap();
        let in_folder = |program, arguments: &str| {
            let mut command = tool(program);
            command.current_dir(&folder).args(arguments.split_whitespace());
            command
        };
        let (token, port) = (format!("{:032x}", rand::random::<u128>()), free_port());
        let [store, peer] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        fs::write(folder.path().join("tokens"), format!("{token},admin,admin,system:masters\n")).unwrap();
        output(in_folder("openssl", "genrsa -out accounts.key 2048")).await.unwrap();
        let etcd = format!(
            "--listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer}
             --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        let api = format!(
            "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} --etcd-servers={store}
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --cert-dir=.
             --token-auth-file=tokens --authorization-mode=RBAC --service-account-issuer=test
             --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"
        );
        let servers = [("etcd", etcd), ("kube-apiserver", api)]
            .map(|(program, arguments)| Process::spawn(in_folder(program, &arguments)).unwrap());
        let server = json!({ "server": format!("https://127.0.0.1:{port}"), "certificate-authority": "apiserver.crt" });
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{ "name": "test", "cluster": server }],
            "users": [{ "name": "admin", "user": { "token": token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "admin", "namespace": "shop" } }],
        });
        fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();

        let cluster = Self { servers, folder };
        let api = &cluster.servers[1];
        api.wait_for_port(port).await.unwrap();
        api.wait_for("readiness", async || cluster.kubectl(&["get", "--raw=/readyz"]).await.ok()).await.unwrap();
        let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
        let namespace =
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "shop", "labels": labels } });
        cluster.create(&namespace).await.unwrap();
        // No controller runs that would create it.
        cluster.kubectl(&["create", "serviceaccount", "default"]).await.unwrap();
        cluster
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> anyhow::Result<String> {
        output(self.client("kubectl", arguments)).await
    }

    /// `helm install` or `helm upgrade` of the chart, as the release `lastevent`.
    pub fn helm(&self, action: &str, values: &Value) -> Process {
        let mut helm = self.client("helm", &[action, "lastevent", "--values"]);
        helm.arg(self.file(values)).arg(repository().join("deploy/chart"));
        Process::spawn(helm).unwrap()
    }

    pub async fn get(&self, what: &str) -> anyhow::Result<Value> {
        Ok(serde_json::from_str(&self.kubectl(&["get", what, "--output=json"]).await?)?)
    }

    /// Returns the object as stored, with its defaults.
    pub async fn create(&self, object: &Value) -> anyhow::Result<Value> {
        let file = format!("--filename={}", self.file(object).display());
        Ok(serde_json::from_str(&self.kubectl(&["create", &file, "--output=json"]).await?)?)
    }

    /// Asks for a pod of a Deployment or a Job, as its controller would.
    pub async fn admit(&self, workload: &Value) -> anyhow::Result<Value> {
        let mut pod = workload["spec"]["template"].clone();
        (pod["apiVersion"], pod["kind"], pod["metadata"]["generateName"]) = (json!("v1"), json!("Pod"), json!("pod-"));
        self.create(&pod).await
    }

    /// Starts a workload's pod with exactly its command, environment and files.
    pub async fn run(&self, workload: &Value) -> Pod {
        let spec = self.admit(workload).await.unwrap()["spec"].take();
        let container = spec["containers"][0].clone();
        assert_eq!(container["volumeMounts"][0]["mountPath"], container["workingDir"]);
        let (volume, mut files) = (scratch_dir().unwrap(), Vec::new());
        for source in items(&spec["volumes"][0]["projected"]["sources"]) {
            for (name, content) in self.files_of(source).await {
                fs::write(volume.path().join(&name), content).unwrap();
                files.push(name);
            }
        }
        let mut words = items(&container["command"]).chain(items(&container["args"])).map(text);
        let mut command = binary(words.next().unwrap());
        command.args(words).current_dir(&volume).env_clear();
        command.envs(items(&container["env"]).map(|variable| (text(&variable["name"]), text(&variable["value"]))));
        Pod { process: Process::spawn(command).unwrap(), files, container, volume }
    }

    async fn files_of(&self, source: &Value) -> Vec<(String, String)> {
        if let Some(name) = source["configMap"]["name"].as_str() {
            let data = self.get(&format!("configmap/{name}")).await.unwrap()["data"].take();
            return serde_json::from_value::<std::collections::BTreeMap<_, _>>(data).unwrap().into_iter().collect();
        }
        let (name, item) = (text(&source["secret"]["name"]), &source["secret"]["items"][0]);
        let decoded = format!("--template={{{{ index .data {} | base64decode }}}}", item["key"]);
        vec![(text(&item["path"]).into(), self.kubectl(&["get", "secret", name, &decoded]).await.unwrap())]
    }

    fn client(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = tool(program);
        // Nothing in the environment may lead to a real cluster.
        command.env_clear().env("HOME", self.folder.path()).env("KUBECONFIG", self.folder.path().join("kubeconfig"));
        command.args(arguments);
        command
    }

    fn file(&self, content: &Value) -> PathBuf {
        let path = self.folder.path().join(format!("{:016x}.json", rand::random::<u64>()));
        fs::write(&path, content.to_string()).unwrap();
        path
    }
}

impl Pod {
    pub fn url(&self, port_name: &str) -> String {
        let port = items(&self.container["ports"]).find(|port| port["name"] == port_name).unwrap();
        format!("http://127.0.0.1:{}", port["containerPort"])
    }

    /// Runs `lastevent` as `kubectl exec` would.
    pub async fn exec(&self, arguments: &[&str]) -> Finished {
        let mut command = binary("lastevent");
        command.args(arguments).current_dir(&self.volume).env_clear();
        Finished::run(command).await
    }

    pub async fn passes_probes(&self) {
        for probe in ["livenessProbe", "readinessProbe"] {
            let target = &self.container[probe]["httpGet"];
            let url = self.url(text(&target["port"])) + text(&target["path"]);
            let passes = async || http().get(&url).send().await.ok()?.error_for_status().ok();
            self.process.wait_for(probe, passes).await.unwrap();
        }
    }
}
