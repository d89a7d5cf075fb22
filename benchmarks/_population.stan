// A population of Rescorla-Wagner learners under the correlated response, non-centred.
// Every series has one cue and the same number of trials, all of them rated.
data {
  int series;
  int people;
  int terms;
  int trials;
  int levels;
  matrix[series, terms] x;
  array[series] int person;
  array[trials] vector[series] outcome;
  array[trials] vector[series] rating;
}
transformed data {
  real lapse = 0.02;
  real half_step = 0.5 / (levels - 1);
  // The tails go to the scale's two ends, whose outer edges are put out of reach.
  array[trials] vector[series] below;
  array[trials] vector[series] above;
  for (t in 1:trials) {
    for (s in 1:series) {
      below[t, s] = rating[t, s] < half_step ? -100 : rating[t, s] - half_step;
      above[t, s] = rating[t, s] > 1 - half_step ? 100 : rating[t, s] + half_step;
    }
  }
}
parameters {
  matrix[terms, 6] coefficients;
  vector<lower=0>[6] sd_person;
  vector<lower=0>[6] sd_series;
  matrix[people, 6] a;
  matrix[series, 6] e;
}
model {
  coefficients[1] ~ std_normal();
  // Row by row: under --O1, to_vector of a block of rows reads the wrong elements.
  for (term in 2:terms) {
    coefficients[term] ~ normal(0, 0.5);
  }
  sd_person ~ std_normal();
  sd_series ~ std_normal();
  to_vector(a) ~ std_normal();
  to_vector(e) ~ std_normal();

  matrix[series, 6] u = Phi(x * coefficients + diag_post_multiply(a, sd_person)[person]
                            + diag_post_multiply(e, sd_series));
  vector[series] rate_noshock = u[:, 2];
  vector[series] extra_rate = u[:, 1] - rate_noshock;
  vector[series] prediction = u[:, 3];
  vector[series] usual = 50 * exp(-log(25) * u[:, 4]);
  vector[series] persistence = 0.99 * u[:, 5];
  vector[series] gain = u[:, 6] .* persistence;
  vector[series] precision = usual ./ sqrt(1 + square(gain) ./ (1 - square(persistence)));
  vector[series] drift = rep_vector(0, series);
  for (t in 1:trials) {
    vector[series] centre = prediction + drift;
    vector[series] inside = Phi((above[t] - centre) .* precision)
                            - Phi((below[t] - centre) .* precision);
    target += sum(log((1 - lapse) * inside + lapse / levels));
    drift = persistence .* drift + gain .* (rating[t] - centre);
    prediction += (rate_noshock + extra_rate .* outcome[t]) .* (outcome[t] - prediction);
    precision = usual;
  }
}
generated quantities {
  vector[6] reliability = square(sd_person) ./ (square(sd_person) + square(sd_series));
}
