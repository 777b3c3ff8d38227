apiVersion: v2
name: keda
description: Stands in for KEDA's chart. The test adds the CRDs, in definitions/.
version: 2.20.2
