//! What the certificate Secret holds, and the step that follows. `docs/certificates.md` describes
//! the stored form.
//!
//! Each certificate has an authority of its own, whose key is thrown away once it has signed.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType,
    ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth},
    IsCa, KeyPair, KeyUsagePurpose,
};
use shoal_service::tls::{self, AUTHORITIES, CERTIFICATE, KEY, Keys, PEER_NAME};

const NEXT_AUTHORITY: &str = "next-ca.crt";
const NEXT_CERTIFICATE: &str = "next-tls.crt";
const NEXT_KEY: &str = "next-tls.key";

/// A certificate starts this long before it is made, for clocks that are behind.
const BACKDATE: Duration = Duration::from_hours(1);

pub type Data = BTreeMap<String, ByteString>;

pub struct Policy {
    /// Apart from [`PEER_NAME`].
    pub hosts: Vec<String>,
    pub validity: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// There is no working certificate to move from, so make one and use it at once.
    Issue,
    /// Make the next certificate, and trust its authority beside the present one.
    Stage,
    /// Use the next certificate.
    Switch,
    /// Stop trusting the old authority.
    Retire,
}

impl Step {
    /// Whether everyone must have had time to see the Secret as it is before this step is taken.
    pub fn needs_overlap(self) -> bool {
        matches!(self, Self::Switch | Self::Retire)
    }
}

impl Policy {
    /// `asked` is whether an administrator wants a rotation.
    pub fn next_step(&self, data: &Data, asked: bool, now: Timestamp) -> Option<Step> {
        let Some(current) = self.working(data, [AUTHORITIES, CERTIFICATE, KEY], now) else {
            return Some(Step::Issue);
        };
        let works = |parts| self.working(data, parts, now).is_some();
        if works([AUTHORITIES, NEXT_CERTIFICATE, NEXT_KEY]) {
            Some(Step::Switch)
        } else if works([NEXT_AUTHORITY, CERTIFICATE, KEY]) {
            Some(Step::Retire)
        } else {
            (asked || current.expires() < now + self.validity / 3).then_some(Step::Stage)
        }
    }

    pub fn take(&self, step: Step, data: &mut Data, now: Timestamp) -> Result<(), rcgen::Error> {
        let rename = |data: &mut Data, from: &str, to: &str| {
            if let Some(value) = data.remove(from) {
                data.insert(to.into(), value);
            }
        };
        match step {
            Step::Issue => {
                for step in [Step::Stage, Step::Switch, Step::Retire] {
                    self.take(step, data, now)?;
                }
            }
            Step::Stage => {
                let made = self.make(now)?;
                let trusted = &mut data.entry(AUTHORITIES.into()).or_default().0;
                if !trusted.ends_with(b"\n") {
                    trusted.push(b'\n');
                }
                trusted.extend(made[0].bytes());
                let parts = [NEXT_AUTHORITY, NEXT_CERTIFICATE, NEXT_KEY].map(String::from);
                data.extend(parts.into_iter().zip(made.map(|m| ByteString(m.into()))));
            }
            Step::Switch => {
                rename(data, NEXT_CERTIFICATE, CERTIFICATE);
                rename(data, NEXT_KEY, KEY);
            }
            Step::Retire => rename(data, NEXT_AUTHORITY, AUTHORITIES),
        }
        Ok(())
    }

    /// The keys made of these authorities, certificate and key, if they would serve.
    fn working(&self, data: &Data, parts: [&str; 3], now: Timestamp) -> Option<Keys> {
        let keys = Keys::parse(|part| {
            let stored = match part {
                AUTHORITIES => parts[0],
                CERTIFICATE => parts[1],
                _ => parts[2],
            };
            Ok(data.get(stored).ok_or(tls::Error::Missing(part))?.0.clone())
        });
        let serves = |keys: &Keys| self.hosts.iter().all(|host| keys.names(host));
        keys.ok()
            .filter(|keys| keys.check(now).is_ok() && serves(keys))
    }

    /// An authority, a certificate and its key, in PEM.
    fn make(&self, now: Timestamp) -> Result<[String; 3], rcgen::Error> {
        let now = rcgen::date_time_ymd(1970, 1, 1) + now.as_duration().unsigned_abs();
        let params = |name: &str, hosts: Vec<String>| {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, name);
            (params.not_before, params.not_after) = (now - BACKDATE, now + self.validity);
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            Ok::<_, rcgen::Error>(params)
        };

        let mut authority = params(&format!("shoal-ca-{:08x}", fastrand::u32(..)), Vec::new())?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let hosts = self.hosts.iter().cloned().chain([PEER_NAME.into()]);
        let mut leaf = params(PEER_NAME, hosts.collect())?;
        leaf.extended_key_usages = vec![ServerAuth, ClientAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let leaf = leaf.signed_by(&key, &authority)?;
        Ok([authority.pem(), leaf.pem(), key.serialize_pem()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    fn issued() -> (Policy, Data, Timestamp) {
        let policy = Policy {
            hosts: vec!["adapter.shoal.svc".into()],
            validity: 90 * DAY,
        };
        let (mut data, now) = (Data::new(), Timestamp::now());
        assert_eq!(policy.next_step(&data, false, now), Some(Step::Issue));
        policy.take(Step::Issue, &mut data, now).unwrap();
        (policy, data, now)
    }

    /// Whether a process that holds `judge` accepts one that holds `holder`.
    fn trusts(policy: &Policy, judge: &Data, holder: &Data, now: Timestamp) -> bool {
        let mut mixed = holder.clone();
        mixed.insert(AUTHORITIES.into(), judge[AUTHORITIES].clone());
        (policy.working(&mixed, [AUTHORITIES, CERTIFICATE, KEY], now)).is_some()
    }

    #[test]
    fn processes_one_step_apart_trust_each_other_throughout_a_rotation() {
        let (policy, first, start) = issued();
        assert_eq!(policy.next_step(&first, false, start + 59 * DAY), None);

        let (mut data, now) = (first.clone(), start + 61 * DAY);
        let all = "ca.crt next-ca.crt next-tls.crt next-tls.key tls.crt tls.key";
        for (step, stored) in [
            (Step::Stage, all),
            (Step::Switch, "ca.crt next-ca.crt tls.crt tls.key"),
            (Step::Retire, "ca.crt tls.crt tls.key"),
        ] {
            let before = data.clone();
            assert_eq!(policy.next_step(&data, false, now), Some(step));
            policy.take(step, &mut data, now).unwrap();
            assert!(trusts(&policy, &before, &data, now), "{step:?}");
            assert!(trusts(&policy, &data, &before, now), "{step:?}");
            assert!(data.keys().eq(stored.split(' ')), "{:?}", data.keys());
        }
        assert_eq!(policy.next_step(&data, false, now), None);
        assert!(!trusts(&policy, &data, &first, now));
    }

    #[test]
    fn a_certificate_that_cannot_serve_is_replaced_at_once() {
        let (mut policy, data, now) = issued();
        let step = policy.next_step(&data, false, now + 91 * DAY);
        assert_eq!(step, Some(Step::Issue));
        for part in [AUTHORITIES, CERTIFICATE, KEY] {
            let mut damaged = data.clone();
            damaged.insert(part.into(), ByteString("damaged".into()));
            assert_eq!(policy.next_step(&damaged, false, now), Some(Step::Issue));
            policy.take(Step::Issue, &mut damaged, now).unwrap();
            assert_eq!(policy.next_step(&damaged, false, now), None);
        }
        policy.hosts.push("renamed.shoal.svc".into());
        assert_eq!(policy.next_step(&data, false, now), Some(Step::Issue));
    }

    #[test]
    fn a_check_that_passed_does_not_stand_for_a_time_outside_the_validity() {
        let (policy, data, now) = issued();
        let keys = (policy.working(&data, [AUTHORITIES, CERTIFICATE, KEY], now)).unwrap();
        let second = Duration::from_secs(1);
        assert!(keys.check(now - DAY).is_err());
        assert!(keys.check(keys.expires() - second).is_ok());
        assert!(keys.check(keys.expires() + second).is_err());
    }

    #[test]
    fn a_damaged_next_certificate_is_never_switched_to() {
        let (policy, mut data, now) = issued();
        policy.take(Step::Stage, &mut data, now).unwrap();
        data.insert(NEXT_KEY.into(), data[KEY].clone());
        assert_eq!(policy.next_step(&data, false, now), None);
        assert_eq!(policy.next_step(&data, true, now), Some(Step::Stage));
    }
}
