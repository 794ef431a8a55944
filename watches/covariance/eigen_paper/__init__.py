"""The methods of Das, Bhaduri et al.: the `peer` strategy and the `leading` check."""
