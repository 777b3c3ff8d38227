//! Generates the client of the `external` triggers' gRPC service.

const EXTERNAL_SCALER: &str = "src/triggers/external/externalscaler.proto";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={EXTERNAL_SCALER}");
    tonic_prost_build::configure()
        .build_server(false)
        .build_transport(false)
        // Requests hold the values of container variables, which may be secret.
        .skip_debug([
            ".externalscaler.ScaledObjectRef",
            ".externalscaler.GetMetricsRequest",
        ])
        .compile_fds(protox::compile([EXTERNAL_SCALER], ["."])?)?;
    Ok(())
}
