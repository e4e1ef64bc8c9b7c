"""Earlier releases' files into today's. Nothing else knows an earlier release."""
