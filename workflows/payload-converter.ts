import { defaultPayloadConverter, type Payload, type PayloadConverter } from '@temporalio/common';

/** A payload that cannot be decoded reads as none. Otherwise one mistyped signal would block its workflow for good. */
export const payloadConverter: PayloadConverter = {
  toPayload: (value) => defaultPayloadConverter.toPayload(value),
  fromPayload<T>(payload: Payload): T {
    try {
      return defaultPayloadConverter.fromPayload(payload);
    } catch {
      return undefined as T;
    }
  },
};
