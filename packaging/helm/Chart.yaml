apiVersion: v2
name: drover
description: A master for Drover that runs its tasks as pods
version: 0.2.0
appVersion: 0.2.0
