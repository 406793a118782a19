//! Which hosts get a signature, for which services, and with which key.

use anyhow::{Result, ensure};
use intutic_dlp::{Provider, is_bedrock};
use intutic_egress::Grant;

use super::{Aws, Identity};

const BEDROCK: [&str; 2] = ["bedrock", "bedrock-mantle"];
/// The services that AWS's customers put behind domains of their own.
const AT_OWN_DOMAINS: [&str; 5] = ["execute-api", "es", "aoss", "appsync", "vpc-lattice-svcs"];
/// A host with one of these labels belongs to an AWS customer, and serves only the listed service.
const CUSTOMERS_LABELS: [(&str, &[&str]); 6] = [
    ("execute-api", &["execute-api"]),
    ("lambda-url", &["lambda"]),
    ("appsync-api", &["appsync"]),
    ("appsync-realtime-api", &["appsync"]),
    ("vpc-lattice-svcs", &["vpc-lattice-svcs"]),
    ("bedrock-agentcore", &["bedrock-agentcore"]),
];

impl Aws {
    /// Checks that `identity` may sign for `service` at the granted host. The error is for the
    /// agent.
    pub(crate) fn check_reach(
        &self,
        identity: &Identity,
        service: &str,
        grant: &Grant,
        is_tls: bool,
    ) -> Result<()> {
        let host = grant.host().to_string();
        let endpoints = self.endpoints.iter();
        let named =
            Vec::from_iter(endpoints.filter(|own| own.serves(grant.host(), grant.port(), service)));
        let is_named = !named.is_empty();
        // The sandbox hides a profile, and with STS or IAM the agent could get a key of its own.
        ensure!(
            !identity.is_of_profile()
                || BEDROCK.contains(&service) && (is_named || is_bedrock(grant.host())),
            "your AWS profile signs only for Bedrock, at its own hosts or an endpoint that you \
             named; for anything else, give the agent the profile with `--read ~/.aws`"
        );
        if !is_named && !Provider::Aws.owns(&host) {
            ensure!(
                AT_OWN_DOMAINS.contains(&service),
                "the sandbox has a stand-in for the AWS key, and {host} is not AWS's; name its URL \
                 in AWS_ENDPOINT_URL before you start intutic"
            );
            ensure!(
                grant.is_named_by_rule(),
                "it takes a rule that names {host} exactly to sign for it; add `--allow {host}`"
            );
        }
        let customers = customers_services(&host);
        ensure!(
            // AWS's query APIs also write on a GET.
            !grant.is_only_for_reading()
                && (!grant.is_only_monitored() || !identity.is_of_profile() && customers.is_none()),
            "it takes a rule to sign for this host; add `--allow {host}`"
        );
        ensure!(
            is_tls || named.iter().any(|own| own.is_cleartext),
            "a request is signed for AWS only over HTTPS"
        );
        ensure!(
            is_named || customers.is_none_or(|services| services.contains(&service)),
            "the request is signed for a service that {host} is not"
        );
        Ok(())
    }
}

/// Returns the only services to sign for at a host that runs a customer's code. That code sees the
/// signature, so the signature must be useless for any other service.
fn customers_services(host: &str) -> Option<&'static [&'static str]> {
    let labels = Vec::from_iter(host.split('.').skip(1));
    let known = CUSTOMERS_LABELS.iter().find(|(label, _)| labels.contains(label));
    let is_rented = matches!(
        labels[..],
        [.., "on", "aws"]
            | [.., "elb" | "compute" | "compute-1", "amazonaws", "com"]
            | ["elb", _, "amazonaws", "com"]
    );
    known.map(|(_, services)| *services).or(is_rented.then_some(&AT_OWN_DOMAINS[..]))
}
