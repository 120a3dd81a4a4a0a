"""OpenDSR 2.0, in the processor's role: signed answers and callbacks for erasure, access and portability."""
