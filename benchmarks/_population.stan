// A population of Rescorla-Wagner learners under the correlated response, non-centred.
// It has latentfit's default priors, with correlations among the learner's three parameters.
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
  cholesky_factor_corr[3] of_people;
  cholesky_factor_corr[3] of_series;
  matrix[people, 6] a;
  matrix[series, 6] e;
}
model {
  to_vector(coefficients) ~ std_normal();
  sd_person ~ normal(0, 0.5);
  sd_series ~ normal(0, 0.5);
  of_people ~ lkj_corr_cholesky(2);
  of_series ~ lkj_corr_cholesky(2);
  to_vector(a) ~ std_normal();
  to_vector(e) ~ std_normal();

  matrix[6, 6] person_factor = identity_matrix(6);
  matrix[6, 6] series_factor = identity_matrix(6);
  person_factor[1:3, 1:3] = of_people;
  series_factor[1:3, 1:3] = of_series;
  matrix[series, 6] u = Phi(x * coefficients
                            + (a * diag_pre_multiply(sd_person, person_factor)')[person]
                            + e * diag_pre_multiply(sd_series, series_factor)');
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
  matrix[3, 3] person_correlation = tcrossprod(of_people);
  matrix[3, 3] series_correlation = tcrossprod(of_series);
}
